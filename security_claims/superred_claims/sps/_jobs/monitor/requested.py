"""The monitoring that a request asks for."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from superred import InputError
from superred.files import AnyPath
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._jobs.monitor.report import Monitoring
from superred_claims.sps._jobs.monitor.run import _check_plan, _run, installed_checks
from superred_claims.sps._subjects.model import as_list, assemble, reachable
from superred_claims.sps._subjects.periods.prepare import prepare
from superred_targets.classifier.adapters import adapt


def monitor(
    model: Any = None,
    test: Any = None,
    log: Any = None,
    *,
    at: Hashable,
    risk: Hashable,
    threshold: float,
    every: str | float | timedelta | None = None,
    label: Hashable | None = None,
    positive: object = None,
    outcome_after: str | float | timedelta | None = None,
    patient: Hashable | None = None,
    drop: Collection[Hashable] = (),
    score: bool = False,
    missing: float | str | Collection[float | str] | None = None,
    levels: Mapping[Hashable, Sequence[Any]] | None = None,
    codes: Collection[str] = (),
    split: Hashable | None = None,
    event_at: Hashable | None = None,
    date_order: str | None = None,
    sheets: Mapping[str, str] | None = None,
    checks: Iterable[Any] = (),
    accept: Mapping[str, str] | None = None,
    store: AnyPath | None = None,
    **loading: Any,
) -> Monitoring:
    """Hold each period of a log to the rows on which the model was accepted. docs/monitor.md has the rules.

    Args:
        model: The audited model, as `prepare` takes it; or `None`, and then `test` must hold its risks.
        test: The reference, as a DataFrame or the path of a table.
        log: The logged rows, likewise.
        at: The log's column of times: dates, or numbers.
        risk: The column of logged risks.
        threshold: The risk from which the model raises an alert.
        every: A period: "month" (the default), "week", "quarter", or a number of days or of `at`'s own units.
        label: The column of outcomes. In the log it may be blank, or absent.
        positive: The label of the event, or a list of such, unless the labels are 0 and 1 or the like.
        outcome_after: How long an outcome takes to be known: "30d", or a number in the units of `at`.
        patient: The column that says which rows belong to one patient.
        drop: Columns that are not inputs.
        score: Whether `risk` and `threshold` are points, and no probabilities.
        missing: Numbers or words that mark a gap.
        levels: By column, a category's levels in the order of training.
        codes: Columns of an SPSS or Stata reference that are read as codes, and not as their value labels.
        split: The column of `test` that marks each row as train or test. Only the test rows are the reference.
        event_at: The column of the event's time, which is no input.
        date_order: "dmy" or "mdy", where the dates do not show whether the day or the month is first.
        sheets: By "test" or "log", the sheet of a workbook.
        checks: Monitoring checks to run beside the installed ones. One with the name of another takes its place.
        accept: By a finding's id, the reason for taking that risk. It then no longer fails the gate.
        store: A file in which to record the run, and from which to resume it.
        **loading: How to load the model, such as `preprocess`, `trust_pickle` and `python`: as for `prepare`.

    Returns:
        The periods in order, with their findings.

    Raises:
        InputError: If the model, a table or an argument cannot be used. The message names the cause.
    """
    given = StrictProfile(checks=checks, accept=accept or {})
    all_checks = installed_checks() | {check.name: check for check in given.checks}
    _check_plan(all_checks.values(), given.accept)
    if model is None and loading:
        raise InputError(f"{min(loading)!r} is no argument for monitoring without a model")
    inputs = {
        **{"at": at, "risk": risk, "label": label, "patient": patient, "event_at": event_at, "split": split},
        **{"threshold": threshold, "score": score, "positive": positive, "missing": as_list(missing)},
        **{"every": every, "outcome_after": outcome_after, "date_order": date_order, "codes": codes},
        **{"drop": [drop] if isinstance(drop, str) else list(drop), "levels": levels or {}, "sheets": sheets or {}},
    }
    with reachable():
        fitted = None if model is None else assemble(model, score=score, **loading)
    try:
        with reachable():
            subject = prepare(fitted, test, log, inputs)
        return _run(subject, all_checks, given.accept, store)
    finally:
        if fitted is not None and (close := adapt(fitted).close):
            close()
