"""A command's first import of the numerical libraries."""

from __future__ import annotations

import gc
import sys
import warnings


def load_libraries() -> None:
    """Import what every audit needs, in a way that makes the rest of the command quicker.

    What they load is never garbage, so no collection goes through it. And scikit-learn sets each filter of warnings
    anew for every tree that it fits or asks, so the filters that come with the imports are let go.
    """
    if "sklearn" in sys.modules:  # the command was called from a program, whose settings these are
        return
    gc.disable()
    try:
        with warnings.catch_warnings():
            import superred_claims.sps._jobs.requested  # noqa: F401
        warnings.filterwarnings("ignore", r"numpy\.\w+ size changed")  # as NumPy does, for modules that load later
    finally:
        gc.freeze()
        gc.enable()
