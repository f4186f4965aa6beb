"""Whether any set of patients, of those that one or two columns can name, gets risks that are wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen, validators
from scipy.special import expit
from scipy.stats import rankdata

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Log, NotAssessed, Section, Setup, Table, measurement, setting
from superred_claims.sps.toolkit import (
    HELPS_PATIENTS,
    WITHHELD,
    Column,
    Hit,
    Outcomes,
    distinct_hits,
    is_small,
    observed_over_expected,
    patient_count,
    patients_by_class,
    sample_of_patients,
    search,
    withheld,
)

_MOST_ROWS, _MOST_CELLS = 200_000, 10_000_000
_FEWEST_PATIENTS = 80
_MOST_NAMED = 3
_MISCALIBRATED = 1.3  # observed over expected events, from which the check of calibration blocks
_Z_OF_A_CHOSEN_SET = 4
_SURE, _DOUBTFUL, _LESSER = "sure", "doubtful", "lesser"
_MEANINGS = {_SURE: "Confirmed", _DOUBTFUL: "Confirmed, if these are inputs", _LESSER: "Worth a look"}
_METHOD = (
    "Each set was chosen in one half of the patients, and tested in the other. The search cannot see a fault that the "
    "recorded outcomes share, and is weak where events are few."
)


@frozen
class _Searched:
    """The `hits` among so many `patients`, `rows` and `columns`. Each has a `weight`, `who` they are, and figures."""

    hits: Sequence[Mapping[str, Any]]
    patients: int
    rows: int
    columns: int
    way_out: str = ""
    all_are_misjudged: bool = False
    """If so, the `hits` are only those that stand out from the rest."""


@frozen(kw_only=True)
class Misjudged:
    name = "misjudged"
    title = "Misjudged patients"
    question = HELPS_PATIENTS
    requires = ()
    findings = ("misjudged_patients",)

    widest_ratio: float = setting(1.5, "lower", validators.gt(1))
    """The odds of the event may lie within this factor of those stated."""
    level: float = setting(0.005, "higher")
    lesser_level: float = setting(0.0001, "neither")
    halvings: int = setting(5, "higher", validators.ge(1))
    """A true fault can be lost in one unlucky halving."""

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        audited = setup.audited
        if patient_count(audited.cohort.patients[audited.cohort.scored]) < _FEWEST_PATIENTS:
            return NotAssessed(f"the search needs {_FEWEST_PATIENTS} patients with a score")
        if audited.cohort.no_probability and not (audited.groups or audited.features or _dates(setup)):
            return NotAssessed("nothing is known of the patients but their scores")
        return [measurement("strict.misjudged", self._search, setup)]

    def section(self, evidence: Evidence) -> Section:
        [found], test = evidence.read(_Searched), evidence.test
        sure, doubtful, lesser = ([each for each in found.hits if each["weight"] == weight] for weight in _MEANINGS)
        notes = [_METHOD]
        if test.no_probability:
            notes.append("The events expected are those of all patients with a like score.")
        if test.censored:
            notes.append("The patients counted are those whose outcome is known; the events allow for the others.")
        if found.rows < test.scored.sum():
            notes.append(f"The search took a sample of {found.patients:,} patients.")
        whose = "whose risks are clearly wrong"
        if found.all_are_misjudged:
            whose = "who are misjudged more than the rest, but the model is miscalibrated as a whole"
        section = Section(
            f"A search by {found.columns:,} columns and their pairs found no patients {whose}.",
            figures=[Figure("Sets whose risks are confirmed to be wrong", len(sure), "d")],
            tables=[Table("The sets of patients that stood out.", [_row(each) for each in found.hits])],
            notes=notes,
            details={"misjudged": found.hits},
        )
        if sure:
            advice = (
                "Check how those values and outcomes were recorded, then retrain, or do not use it for those patients."
            )
            message = " ".join([*map(_sentence, sure), advice])
            about = [each["columns"] for each in sure]
            finding = Finding("misjudged_patients", "warning", message, blocks=True, about=about)
            return evolve(section, summary=_sentence(sure[0]), findings=[finding])
        if doubtful:
            doubt = f"That is a fault only if the model was given those columns. {found.way_out}"
            return evolve(section, summary=_sentence(doubtful[0]), unsettled=f"{_sentence(doubtful[0])} {doubt}")
        if lesser:
            return evolve(section, summary=f"{section.summary} Worth a look: {_sentence(lesser[0])}")
        return section

    def _search(self, setup: Setup) -> _Searched:
        cohort, features = setup.audited.cohort, setup.audited.features
        held = np.arange(len(cohort.labels)) if features is None else features.cases
        columns = [] if features is None else features.columns
        kept = sample_of_patients(cohort.patients[held], min(_MOST_ROWS, _MOST_CELLS // max(1, len(columns))))
        kept = kept[cohort.scored[held[kept]]]  # the check of alerts counts the others
        cases = held[kept]
        outcomes = Outcomes(cohort.labels[cases], cohort.risk[cases], cohort.weights[cases], cohort.patients[cases])
        outcomes = outcomes.ranked_by(outcomes.risk) if cohort.no_probability else outcomes.unrounded()

        columns = sorted((evolve(each, values=each.values[kept]) for each in columns), key=lambda each: each.name)
        inputs = [each for each in columns if features is not None and each.name in features.inputs]
        dates = [evolve(each, values=each.values[cases]) for each in _dates(setup)]
        the_risk = _the_risk(setup, cases)
        judged = [*_groups(setup, cases), *inputs, *dates, the_risk]
        whole = [name for name, groups in setup.audited.groups.items() if not groups.banded]  # a band can hide a set
        others = [each for each in columns if each not in inputs and each.name not in whole]

        def is_due_to_stays(hit: Hit) -> bool:
            marks = [each.holds() for each in hit.clauses if each.column is not the_risk]
            kind = cases[np.all(marks, axis=0)] if marks else None
            return cohort.is_due_to_stays(cases[hit.rows], self.widest_ratio, kind)

        def hits_by(searched: Sequence[Column]) -> list[Hit]:
            hits = self._hits(outcomes, searched, setup.profile.seed)
            standing = [each for each in hits if self._is_lesser(each) or self._confirmed([each])]
            return [each for each in standing if not is_due_to_stays(each)]

        hits = hits_by(judged)
        weighed = {_SURE: self._confirmed(hits), _LESSER: [each for each in hits if self._is_lesser(each)]}
        if others and not weighed[_SURE]:
            weighed[_DOUBTFUL] = self._confirmed(hits_by([*judged, *others]))
        weight = next((each for each in _MEANINGS if weighed.get(each)), _LESSER)
        counted, shown = [_levels_shown(each, outcomes) for each in _groups(setup, cases)], []
        for hit in distinct_hits(weighed[weight])[:_MOST_NAMED]:
            shown.append(_shown(hit, outcomes, counted) | {"weight": weight})
            if hit.beyond_others < self.level <= hit.beyond and shown[-1]["events"] is not None:
                shown[-1]["ratio_to_others"] = float(f"{outcomes.ratio_to_others(hit.rows):.2g}")
            counted.append([hit.rows, ~hit.rows])
        names = {each.name for each in (*judged, *others)}
        way_out, all_are_misjudged = "" if features is None else features.way_out, _is_miscalibrated(outcomes)
        return _Searched(shown, patient_count(outcomes.patients), len(cases), len(names), way_out, all_are_misjudged)

    def _hits(self, outcomes: Outcomes, columns: Sequence[Column], seed: int) -> list[Hit]:
        """Where all the risks are wrong, only the sets in which they are more so than in the rest."""
        hits = search(outcomes, columns, self.widest_ratio, seed, self.halvings)
        if not _is_miscalibrated(outcomes):
            return hits
        overall, kept = outcomes.shift(np.ones(len(outcomes.labels), bool)), []
        # Beside the stated risks, a set of nearly everyone would hide a smaller one.
        recalibrated = evolve(outcomes, risk=expit(outcomes.odds + overall))
        hits += search(recalibrated, columns, self.widest_ratio, seed, self.halvings)
        for hit in (each for each in hits if each.beyond < self.level):
            own = outcomes.shift(hit.rows)
            z = np.hypot(outcomes.z(hit.rows, overall), outcomes.z(~hit.rows, overall))
            if min(abs(own), np.sign(own) * (own - overall)) > np.log(self.widest_ratio) and z > _Z_OF_A_CHOSEN_SET:
                kept.append(evolve(hit, odds_ratio=float(np.exp(own)), deviance=float(z**2)))
        return kept

    def _confirmed(self, hits: Sequence[Hit]) -> list[Hit]:
        return [each for each in hits if min(each.beyond, each.beyond_others) < self.level]

    def _is_lesser(self, hit: Hit) -> bool:
        return hit.differs < self.lesser_level and not 1 / self.widest_ratio <= hit.odds_ratio <= self.widest_ratio


def _is_miscalibrated(outcomes: Outcomes) -> bool:
    if not outcomes.labels.any():
        return False
    ratio, low, high = observed_over_expected(
        outcomes.labels, outcomes.risk, outcomes.patients, weights=outcomes.weights
    )
    return not 1 / _MISCALIBRATED <= ratio <= _MISCALIBRATED and not low <= 1 <= high


def _groups(setup: Setup, cases: Array) -> list[Column]:
    return [
        Column(name, groups.test[cases].astype(float), [groups.spelt.get(level, level) for level in groups.names])
        for name, groups in sorted(setup.audited.groups.items())
    ]


def _dates(setup: Setup) -> list[Column]:
    """Outcomes that are not yet recorded show as risks that are too high for the latest patients."""
    return [setup.audited.days_left] if isinstance(setup.audited, Log) and setup.audited.days_left else []


def _the_risk(setup: Setup, cases: Array) -> Column:
    cohort = setup.audited.cohort
    if cohort.no_probability:
        percentiles = np.round(100 * (rankdata(cohort.risk[cases]) - 0.5) / len(cases))
        return Column("the score's percentile", percentiles, far_top=True)
    return Column("the stated risk", cohort.risk[cases], far_top=True)


def _counts(rows: Array, outcomes: Outcomes) -> list[int]:
    return patients_by_class(outcomes.labels[rows], outcomes.patients[rows])


def _levels_shown(groups: Column, outcomes: Outcomes) -> list[Array]:
    """Marks (n,) on each of the `groups` whose events the report may show."""
    levels = {str(level): groups.values == level for level in np.unique(groups.values)}
    hidden = withheld({name: _counts(rows, outcomes) for name, rows in levels.items()})
    return [rows for name, rows in levels.items() if name not in hidden]


def _left_over(rows: Array, counted: Sequence[Sequence[Array]]) -> Iterator[Array]:
    """The sets whose counts follow from those of `rows` (n,), of the whole, and of the sets in one `counted` list."""
    for side in (rows, ~rows):
        yield side
        for sets in counted:
            yield side & ~np.any([each for each in sets if side[each].all()], axis=0)
            yield from (each & ~side for each in sets if each[side].all())


def _shown(hit: Hit, outcomes: Outcomes, counted: Sequence[Sequence[Array]]) -> dict[str, Any]:
    """A count of 1 to 10 patients is withheld, and so is one that would give such a count away."""
    rows = hit.rows
    known = np.array([_counts(each, outcomes) for each in _left_over(rows, counted)])
    is_withheld = is_small(*known.ravel())
    return {
        "who": str(hit),
        "columns": sorted({clause.column.name for clause in hit.clauses}),
        "direction": "understates" if hit.odds_ratio > 1 else "overstates",
        "patients": None if is_small(*known.sum(axis=1)) else patient_count(outcomes.patients[rows]),
        "events": None if is_withheld else round(float(outcomes.weights[rows] @ outcomes.labels[rows])),
        "estimated": bool((outcomes.weights[rows] != 1).any()),
        "expected": round(float(outcomes.weights[rows] @ outcomes.risk[rows]), 1),
        "odds_ratio": None if is_withheld else round(hit.odds_ratio, 2),
    }


def _sentence(hit: Mapping[str, Any]) -> str:
    observed = "far more" if hit["direction"] == "understates" else "far fewer"
    if hit["events"] is not None:
        observed = f"{'an estimated ' if hit.get('estimated') else ''}{hit['events']:,}"
    expected = f"{hit['expected']:,.0f}" if hit["expected"] >= 1 else "under 1"
    counts = f"{expected} events were expected, and there were {observed}"
    if "ratio_to_others" in hit:
        counts += f"; their odds are {hit['ratio_to_others']:g} times those of other patients with a like score"
    return f"It {hit['direction']} the risk where {hit['who']}: {counts}."


def _row(hit: Mapping[str, Any]) -> dict[str, str]:
    def text(name: str, spec: str) -> str:
        return WITHHELD if hit[name] is None else format(hit[name], spec)

    return {
        "Patients where": hit["who"],
        "Patients": text("patients", ","),
        "Events": text("events", ","),
        "Expected": text("expected", ",.1f"),
        "Weight": _MEANINGS[hit["weight"]],
    }
