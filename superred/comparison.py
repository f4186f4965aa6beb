"""Two runs side by side, task by task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import frozen

from superred.errors import InputError
from superred.result import Result, counted
from superred.stats import paired


@frozen(kw_only=True)
class Comparison:
    """Two runs, task by task. The rates are over the tasks that both runs scored.

    Attributes:
        pairs: How many tasks both runs scored.
        rate_before: The share of those that the earlier run broke.
        rate_after: The share that the later run broke.
        regressions: The ids of tasks that were not broken before, and are now.
        fixes: Those that were broken, and now hold.
        now_unscored: Those that were scored before, and are not now.
        unscored: Those that either run left unscored.
        only_before: Those that the later run lacks.
        only_after: Those that the earlier run lacks.
    """

    pairs: int
    rate_before: float | None
    rate_after: float | None
    interval: tuple[float, float] | None
    """A 95% interval for `difference`."""
    regressions: tuple[str, ...]
    fixes: tuple[str, ...]
    now_unscored: tuple[str, ...]
    unscored: tuple[str, ...]
    only_before: tuple[str, ...]
    only_after: tuple[str, ...]

    @property
    def difference(self) -> float | None:
        """The rise in the rate of broken tasks."""
        return None if self.rate_before is None or self.rate_after is None else self.rate_after - self.rate_before


def compare(before: Result[Any], after: Result[Any]) -> Comparison:
    """Pair two runs by task id.

    Args:
        before: The earlier run.
        after: The later one.

    Returns:
        The change in the rate of broken tasks, and which tasks changed.

    Raises:
        InputError: If the runs have no task in common.
    """
    old, new = ({each.id: each for each in result.task_results} for result in (before, after))
    if not (shared := [name for name in new if name in old]):
        raise InputError(f"the runs of {before.claim!r} and {after.claim!r} have no task in common")
    attacks = {each.id for result in (before, after) for each in counted(result.task_results)}
    was_broken, was_unscored = _broken_and_unscored(before)
    is_broken, is_unscored = _broken_and_unscored(after)
    scored = (attacks & set(shared)) - was_unscored - is_unscored
    worse, fixes = scored & (is_broken - was_broken), scored & (was_broken - is_broken)

    def in_order(ids: set[str]) -> tuple[str, ...]:
        return tuple(name for name in shared if name in ids)

    return Comparison(
        pairs=len(scored),
        rate_before=len(scored & was_broken) / len(scored) if scored else None,
        rate_after=len(scored & is_broken) / len(scored) if scored else None,
        interval=paired(len(worse), len(fixes), len(scored)) if scored else None,
        regressions=in_order(is_broken - was_broken),
        fixes=in_order(fixes),
        now_unscored=in_order(is_unscored - was_unscored),
        unscored=in_order(was_unscored | is_unscored),
        only_before=tuple(name for name in old if name not in new),
        only_after=tuple(name for name in new if name not in old),
    )


def _broken_and_unscored(result: Result[Any]) -> tuple[set[str], set[str]]:
    tasks = result.task_results
    return {each.id for each in tasks if each.broken}, {each.id for each in tasks if each.unscored}


@frozen(kw_only=True)
class ReportComparison:
    """What a plugin makes of two of its own reports: a table, what got worse, remarks, and whether both were whole."""

    rows: Sequence[Mapping[str, Any]]
    """Each has `figure`, `before`, `after`, `difference` and `interval`; any but the first may be `None`."""
    regressions: Sequence[str]
    notes: Sequence[str] = ()
    complete: bool = True
