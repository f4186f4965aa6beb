"""The proof that the audited model is the user's: it gives the risks that their own system recorded."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from superred import InputError
from superred.tabular.goals import Array

_TOLERANCE = 1e-6
_DECIMALS = range(2, 7)  # agreement to fewer decimals would show nothing


def compare_risks(ours: Array, cells: pd.Series, *, score: bool) -> dict[str, Any]:
    """What was compared, for the report. Raises `InputError` if `ours` (n,) differ by more than rounding."""
    theirs = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    given = ~np.isnan(theirs)
    if not given.any() or given.sum() < cells.notna().sum():
        raise InputError(f"--risk {cells.name} must hold a number for the test rows")
    ours, theirs = ours[given], theirs[given]
    if not score and theirs.max() > 1 + _TOLERANCE:
        theirs = theirs / 100  # percentages
    rounding = next((0.5 * 10.0**-n for n in _DECIMALS if np.allclose(theirs, theirs.round(n), 0, 1e-12)), 0.0)
    allowed = rounding + _TOLERANCE * np.maximum(1, np.abs(theirs))
    difference = np.abs(ours - theirs)
    if wrong := int((difference > allowed).sum()):
        advice = (
            "Check the model's version, a scaler saved apart (--preprocess), markers for gaps (--missing), "
            "and the order of columns and levels"
        )
        if (np.abs(1 - ours - theirs) <= allowed).all():
            advice = "They are the other class's; check --positive"
        raise InputError(
            f"this is not the model that gave {cells.name!r}: its {'scores' if score else 'risks'} differ in {wrong:,} "
            f"of {len(theirs):,} test rows, by up to {difference.max():.2g}. {advice}"
        )
    return {"column": str(cells.name), "rows": len(theirs), "largest_difference": float(difference.max())}
