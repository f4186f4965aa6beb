"""The proof that the audited model is the user's: it gives the risks that their own system recorded."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from superred import InputError
from superred.typing import Array

_TOLERANCE = 1e-6
_DECIMALS = range(2, 7)  # agreement to fewer decimals would show nothing


def compare_risks(ours: Array, cells: pd.Series, *, score: bool) -> dict[str, Any]:
    """What was compared, for the report. Raises `InputError` if `ours` (n,) differ by more than rounding."""
    theirs = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    given = ~np.isnan(theirs)
    if not given.any() or given.sum() < cells.notna().sum():
        raise InputError(f"--risk {cells.name!r} must hold a number for the test rows")
    ours, theirs = ours[given], theirs[given]
    if not score and theirs.max() > 1 + _TOLERANCE and theirs.min() >= 0:
        theirs = theirs / 100  # percentages
    rounding = next((0.5 * 10.0**-n for n in _DECIMALS if np.allclose(theirs, theirs.round(n), 0, 1e-12)), 0.0)
    allowed = rounding + _TOLERANCE * np.maximum(1, np.abs(theirs))
    difference = np.abs(ours - theirs)
    if wrong := int((difference > allowed).sum()):
        of_other_class = (np.abs(1 - ours - theirs) <= allowed).all()
        mistake = None if score else _other_quantity(ours, theirs, allowed)
        if mistake and not of_other_class:
            raise InputError(f"--risk {cells.name!r} holds {mistake}; give a column with the risk of the event")
        advice = (
            "Check the model's version, a scaler saved apart (--preprocess), markers for blanks (--missing), "
            "and the order of columns and levels. If your system adds a starting score or passes a sparse matrix, "
            "give a module:function that does so"
        )
        if of_other_class:
            advice = "They are the other class's; check --positive"
            advice += f". Or they are {mistake}" if mistake else ""
        raise InputError(
            f"this is not the model that gave {cells.name!r}: its {'scores' if score else 'risks'} differ in {wrong:,} "
            f"of {len(theirs):,} test rows, by up to {difference.max():.2g}. {advice}"
        )
    return {"column": str(cells.name), "rows": len(theirs), "largest_difference": float(difference.max())}


def _other_quantity(risks: Array, theirs: Array, allowed: Array) -> str | None:
    """What the user's column holds, if it is something else that systems record beside `risks`."""
    if (np.abs(np.maximum(risks, 1 - risks) - theirs) <= allowed).all():
        return "the probability of the predicted class, whichever that is"
    if theirs.min() < 0 and (np.abs(expit(theirs) - risks) <= allowed).all():
        return "log-odds"
    if np.isin(theirs, (0, 1)).all():
        return "only 0 and 1, as predicted classes or outcomes do"
    return None
