"""How the risk depends on each leading column, for a clinician to question."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from attrs import frozen
from scipy.special import expit

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, NotAssessed, Plot, Section, Series, Setup, measurement, setting
from superred_claims.sps.toolkit import (
    HELPS_PATIENTS,
    POSITIVE,
    answers,
    is_small,
    patient_count,
    screened,
    shifts,
    with_column,
)
from superred_optimizers.tabular import log_odds

_ROWS, _MOST_LEVELS, _MOST_SHOWN, _MOST_ASKED = 40, 10, 6, 2
_PERCENTILES = (1, 5, 10, 25, 40, 50, 60, 75, 90, 95, 99)
_FEWEST_FOR_A_SHAPE = 4
_DIGITS = 4


@frozen
class _Shapes:
    """For each `column` that moves the risk, most first: its `values`, and the mean `log_odds` at each."""

    shapes: Sequence[Mapping[str, Any]]


@frozen(kw_only=True)
class Learned:
    name = "learned"
    title = "What it has learned"
    question = HELPS_PATIENTS
    requires = ("table",)
    findings = ()

    fall: float = setting(1.0, "neither", POSITIVE)
    """A risk that rises, and then falls by this many log-odds at the top, is pointed out."""
    odds_ratio: float = setting(20.0, "neither", POSITIVE)

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        return [measurement("strict.learned", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        shapes, is_risk = evidence.read(_Shapes)[0].shapes, evidence.test.no_probability is None
        if not shapes:
            reason = "no column that can be shown moves the risk"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        asked = [(shape, question) for shape in shapes for question in self._questions(shape) if is_risk]
        leading = ", ".join(repr(shape["column"]) for shape in shapes[:3])
        summary = f"It leans most on {leading}. The page plots each, for a clinician to question."
        if asked:
            summary = f"Ask a clinician: {' '.join(question for _, question in asked[:_MOST_ASKED])}"
        shown = {shape["column"]: shape for shape in (*shapes[:_MOST_SHOWN], *(shape for shape, _ in asked))}
        return Section(
            summary,
            plots=[_plot(shape, is_risk) for shape in islice(shown.values(), _MOST_SHOWN + _MOST_ASKED)],
            notes=["Each plot gives the same patients every value of one column, and leaves the rest as they are."],
            details={"learned": {"questions": [question for _, question in asked]}},
            judged=False,
        )

    def _questions(self, shape: Mapping[str, Any]) -> Iterator[str]:
        name, values, odds = shape["column"], shape["values"], np.array(shape["log_odds"])
        peak = int(odds.argmax())
        if shape["kind"] == "two-valued" and np.ptp(odds) > np.log(self.odds_ratio):
            yield (
                f"{name!r} alone multiplies the odds by {np.exp(np.ptp(odds)):,.0f}; is it known before the outcome, "
                "and no treatment for it?"
            )
        rises = odds[peak] - odds[: peak + 1].min() > self.fall / 2
        if (
            shape["kind"] == "number"
            and len(odds) >= _FEWEST_FOR_A_SHAPE
            and rises
            and odds[peak] - odds[-1] > self.fall
        ):
            yield (
                f"The risk rises with {name!r} up to {values[peak]:g}, and then falls; is that so, or were the sickest "
                "treated sooner, or recorded otherwise?"
            )


def _plot(shape: Mapping[str, Any], is_risk: bool) -> Plot:
    heights = (100 * expit(shape["log_odds"]) if is_risk else np.array(shape["log_odds"])).tolist()
    caption, title = f"By {shape['column']}.", "Typical risk, percent" if is_risk else "Score from the threshold, in SD"
    if shape["kind"] == "number":
        return Plot(caption, [Series(list(zip(shape["values"], heights, strict=True)))], shape["column"], title)
    return Plot(caption, [Series(list(zip(map(str, shape["values"]), heights, strict=True)), "bars")], title)


def _values(setup: Setup, column: int) -> tuple[Array, Array]:
    """Those to try (k,), which are real ones, and the share of rows near each. A rare level is left out."""
    test, patients = setup.subject.test, setup.subject.cohort.patients
    cells = test.rows[:, column]
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if test.categorical[column] or len(values) <= 2:
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        kept = [each for each in commonest if not is_small(patient_count(patients[cells == values[each]]))]
        return values[kept], counts[kept]
    tried = np.percentile(cells[~np.isnan(cells)], _PERCENTILES, method="inverted_cdf")
    values, place = np.unique(tried, return_inverse=True)
    return values, np.bincount(place, np.gradient(_PERCENTILES))


def _worth_showing(setup: Setup, rows: Array, risk: Array) -> list[int]:
    subject = setup.subject
    inputs = subject.features.inputs
    columns = np.array(
        [place for place, name in enumerate(subject.classifier.columns.names) if str(name) in inputs], int
    )

    def effects_of(blocks: list[Array]) -> Array:
        tables = (with_column(rows, columns[block], rows[::-1][:, columns[block]]) for block in blocks)
        return np.asarray(shifts(subject.target().quick, tables, risk).mean(axis=1))

    return columns[screened(len(columns), effects_of)].tolist()  # type: ignore[no-any-return]


def _measure(setup: Setup) -> _Shapes:
    subject, columns = setup.subject, setup.subject.classifier.columns
    in_order = np.argsort(subject.risk, kind="stable")
    patients_to = np.cumsum(subject.test_weights[in_order])  # reviewed charts are mostly those of high risks
    chosen = in_order[np.searchsorted(patients_to, np.linspace(0, patients_to[-1] - 1, _ROWS), side="right")]
    rows = subject.test.rows[chosen]
    grids = {column: _values(setup, column) for column in _worth_showing(setup, rows, subject.risk[chosen])}
    tables = (with_column(rows, column, value) for column, (values, _) in grids.items() for value in values)
    found = (np.nan if each is None else log_odds(each[1]).mean() for each in answers(subject.target().quick, tables))
    ranked = []
    for column, (values, shares) in grids.items():
        odds, name = np.array(list(islice(found, len(values)))), columns.names[column]
        if len(odds) < 2 or not np.ptp(odds) > 0:  # or the model refused a value
            continue
        is_category = columns.categorical[column]
        kind = "two-valued" if len(values) == 2 else "category" if is_category else "number"
        shown = [
            str(columns.levels(name)[int(each)]) if is_category else float(f"{each:.{_DIGITS}g}") for each in values
        ]
        spread = np.average(np.abs(odds - np.average(odds, weights=shares)), weights=shares)
        ranked.append((spread, {"column": str(name), "kind": kind, "values": shown, "log_odds": odds.tolist()}))
    return _Shapes([shape for _, shape in sorted(ranked, key=lambda pair: -pair[0])])
