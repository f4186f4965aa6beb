"""No report that may be shared shows a count of 1 to 10 for a group of patients, or lets one be worked out.

That is the cell-size rule of the US Centers for Medicare & Medicaid Services.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from superred.typing import Array
from superred_claims.sps._stats.patients import patient_count

FEWEST_SHOWN = 11
WITHHELD = "withheld"


def is_small(*counts: float) -> bool:
    """Whether any of the `counts` is from 1 to 10."""
    return any(0 < count < FEWEST_SHOWN for count in counts)


def common_levels(cells: pd.Series, patients: Array | None = None) -> tuple[list[object], bool]:
    """The levels that may be named, commonest first, and whether there are others. Each patient counts once."""
    if patients is not None:
        cells = pd.DataFrame({"level": cells.to_numpy(), "patient": patients}).drop_duplicates()["level"]
    counts = cells.value_counts()
    return counts.index[counts >= FEWEST_SHOWN].tolist(), is_small(*counts)


def pooled(groups: Mapping[str, Array], others: str, patients: Array | None = None) -> dict[str, list[str]]:
    """Pool small groups of patients, so that no count of 1 to 10 is shown.

    If the pool is still small it joins the smallest of the rest, since the table's total would give its number away.

    Args:
        groups: By name, marks on the rows (n,). They do not overlap.
        others: The pool's name.
        patients: A number for each row (n,), which the rows of one patient share. Without it, each row is a patient.

    Returns:
        By the name under which it is shown, the groups that make each line.
    """

    def size(names: Sequence[str]) -> int:
        inside = np.any([groups[name] for name in names], axis=0)
        return int(inside.sum()) if patients is None else patient_count(patients[inside])

    sizes = {name: size([name]) for name in groups}
    few = [name for name in groups if is_small(sizes[name]) or name == others]
    pools = {name: [name] for name in groups if name not in few}
    if pools and few and is_small(size(few)):
        host = min(pools, key=sizes.__getitem__)
        pools[host] += few
        return {f"{name} and rarer groups" if name == host else name: parts for name, parts in pools.items()}
    return pools | ({others: few} if few else {})


def withheld(
    cells: Mapping[str, Sequence[int]],
    already: Collection[str] = (),
    together: Callable[[Collection[str]], Sequence[int]] | None = None,
) -> set[str]:
    """Find the groups whose counts cannot be shown beside the totals.

    Args:
        cells: By group, its counts, such as its events and its other patients.
        already: Groups that are withheld anyway.
        together: Gives the counts of several groups as one, if a patient may be in more than one. Else they are added.

    Returns:
        Those, and the groups with a small count; and then the smallest of the rest, for as long as subtracting what is
        shown from the totals would give a small count.
    """
    hidden = {name for name, counts in cells.items() if is_small(*counts)} | set(already)
    for name in sorted(cells.keys() - hidden, key=lambda name: (sum(cells[name]), name)):
        if not hidden:
            break
        counts = together(hidden) if together else np.sum([cells[each] for each in hidden], axis=0)
        if len(hidden) > 1 and not is_small(*counts):
            break
        hidden.add(name)
    return hidden
