"""A threat file that changes nothing until a clinician edits it."""

from __future__ import annotations

import json
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from superred.typing import Array
from superred_claims.sps._stats.disclosure import common_levels, is_small
from superred_claims.sps._subjects.table.free_text import looks_like_notes
from superred_claims.sps._subjects.threat import Threat

_MOST_LEVELS = 12
_EPSILON = Threat().epsilon
_HEAD = f"""\
# How could each value be wrong, by accident or by design, without anyone noticing?
# To set a rule, remove the "# " before its line and correct the numbers. They are in the column's own units.
#
#   tolerance = 5        the value may be off by this much, either way
#   min = 20, max = 250  it stays within these limits
#   may_change = true    a category may become any other; or list them, as in ["icu", "medical"]
#                        All that may change do so together: free only those that could be wrong in one record at once.
#   may_blank = true     the value may be left unrecorded; the audit then searches, and proves no bound
#   locked = true        it cannot be wrong
#   risk = "rises"       risk can only rise with it; or "falls", or "either". `superred harden` uses this.
#   units = {{ "umol/L" = 88.4, "F" = [1.8, 32] }}
#                        other units in which it might arrive: a factor, or a factor and an offset
#
# Then: superred audit MODEL --train F --test F --label COL --threat THIS_FILE

# A number without a rule may be off by this many of its standard deviations (SD). A category without one is fixed.
epsilon = {_EPSILON}

[columns]
"""


def threat_template(table: pd.DataFrame, ids: Collection[Hashable] = (), patients: Array | None = None) -> str:
    """It shows each column's range or common levels, and no patient's row. Notes and `ids` are only named."""
    notes = [name for name, cells in table.items() if looks_like_notes(cells)]
    said = dict.fromkeys(ids, "a name or a record number, and stays fixed")
    said |= dict.fromkeys(notes, "free text. A model that reads it takes only attacker_writes_inputs, at the top")
    table = table.drop(columns=list(said))
    patients = np.arange(len(table)) if patients is None else patients
    entries = [
        f"\n# {_described(cells, patients)}\n# {_quoted(name)} = {{ {_rule(cells)} }}\n"
        for name, cells in table.items()
    ]
    left_out = (f"\n# {_quoted(name)} looks like {what}.\n" for name, what in said.items())
    return _HEAD + "".join([*entries, *left_out])


def _quoted(text: object) -> str:
    """As a TOML string on one line, in ASCII, which every terminal and editor keeps."""
    escaped = json.dumps(str(text), ensure_ascii=False)
    return "".join(char if " " <= char <= "~" or char.isalpha() else f"\\U{ord(char):08x}" for char in escaped)


def _is_number(cells: pd.Series) -> bool:
    return bool(pd.api.types.is_any_real_numeric_dtype(cells) and cells.nunique() > 2)


def _is_whole(cells: pd.Series) -> bool:
    return bool((cells.dropna() % 1 == 0).all())


def _described(cells: pd.Series, patients: Array) -> str:
    gaps = _gaps(cells, patients)
    if _is_number(cells):
        sd = cells.std(ddof=0)
        stuck = " Without a rule it cannot move." if _is_whole(cells) and _EPSILON * sd < 1 else ""
        kind = "Whole numbers" if _is_whole(cells) else "Numbers"
        return f"{kind} from {cells.min():g} to {cells.max():g}, SD {sd:.3g}.{stuck}{gaps}"
    levels = cells.value_counts().index
    if len(levels) > _MOST_LEVELS or len(levels) > len(cells) / 2:
        return f"A category with {len(levels):,} levels.{gaps}"
    common, has_rare = common_levels(cells, patients)
    named = ", ".join([*map(_quoted, common), *["levels too rare to name"] * has_rare])
    return f"A category: {named}.{gaps}" if len(levels) > 1 else f"Constant.{gaps}"


def _gaps(cells: pd.Series, patients: Array) -> str:
    is_blank = cells.isna().to_numpy()
    if is_small(len(set(patients[is_blank]))):
        return " Unrecorded in a few rows."
    if is_small(len(set(patients[~is_blank]))) and is_blank.any():
        return " Recorded in only a few rows."
    return f" Unrecorded in {cells.isna().mean():.1%} of rows." if cells.isna().any() else ""


def _rule(cells: pd.Series) -> str:
    blank = f"may_blank = {str(cells.isna().any()).lower()}"
    if not _is_number(cells):
        return f"may_change = true, {blank}" if cells.nunique() > 1 else "locked = true"
    tolerance = _EPSILON * cells.std(ddof=0)
    tolerance = max(1, round(tolerance)) if _is_whole(cells) else float(f"{tolerance:.2g}")
    return f"tolerance = {tolerance}, min = {cells.min():.10g}, max = {cells.max():.10g}, {blank}"
