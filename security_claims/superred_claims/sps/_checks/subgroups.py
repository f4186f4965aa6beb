"""Whether a fair average hides a group of patients who are missed, misjudged or exposed more than the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from attrs import field, frozen, validators
from scipy.stats import fisher_exact, norm, rankdata

from superred import Task
from superred.command import span
from superred.tabular.goals import Array
from superred_claims.sps import Evidence, Finding, Section, Setup, Table, WorstCase, measurement, setting
from superred_claims.sps.toolkit import POSITIVE, WITHHELD, Auroc, is_small, observed_over_expected, pooled, withheld

_LEVEL = 0.05
_MOST_NAMED = 3
OTHERS = "all others"
_WITHHOLDING = "A figure is withheld where it would show a count of 1 to 10, alone or with the others and the totals."


@frozen(eq=False)
class _Members:
    """By a group's name, which `test` rows and which of the privacy check's `candidates` belong to it."""

    test: Mapping[str, Array]
    candidates: Mapping[str, Array]
    columns: Mapping[str, Sequence[str]] = field()
    """By a column's name, those of its groups."""

    @columns.default
    def _from_the_rows(self) -> dict[str, list[str]]:
        """Older stores do not say. But a column's groups come together, and hold each row once."""
        columns, names = {}, []
        for name, inside in self.test.items():
            names.append(name)
            if sum(self.test[each].sum() for each in names) == len(inside):
                words = zip(*(each.split(" ")[:-1] for each in names), strict=False)
                shared = takewhile(lambda same_place: len(set(same_place)) == 1, words)
                columns[" ".join(each[0] for each in shared)], names = names, []
        return columns

    def pooled(self) -> _Members:
        """With no group so small that its name would point to a patient."""
        pools = {
            column: pooled({name: self.test[name] for name in names}, f"{column} {OTHERS}")
            for column, names in self.columns.items()
        }

        def joined(marks: Mapping[str, Array]) -> dict[str, Array]:
            every = (pool for by_name in pools.values() for pool in by_name.items()) if marks else ()
            return {name: np.any([marks[part] for part in parts], axis=0) for name, parts in every}

        return _Members(joined(self.test), joined(self.candidates), {name: list(each) for name, each in pools.items()})


@frozen(eq=False)
class _Guess:
    """What the privacy check measured: an attacker's `scores` for candidates, some of which are a `member`."""

    attack: str
    member: Array
    scores: Array
    patients: Array


@frozen
class _Contrast:
    """One `figure` in a `group` and in the `rest`, where higher is worse, and the p-value of their difference."""

    group: str
    figure: str
    own: float
    rest: float
    p: float
    least_gap: float
    may_be_shown: bool = True

    def __str__(self) -> str:
        size = f"{self.own:.2f} against {self.rest:.2f}" if self.may_be_shown else "more often"
        return f"{self.group}, {self.figure} {size}"


@frozen(kw_only=True)
class Subgroups:
    name = "subgroups"
    title = "Groups of patients"
    requires = ("groups", "uncensored")
    findings = ("subgroup_gap",)

    fewest_events: int = setting(10, "lower", validators.ge(2))
    missed_gap: float = setting(0.1, "lower")
    risk_gap: float = setting(0.05, "lower")
    membership_gap: float = setting(0.05, "lower")
    widest_ratio: float = setting(1.5, "lower", POSITIVE)

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.subgroups", _members, setup)]

    def section(self, evidence: Evidence) -> Section:
        test, members = evidence.test, evidence.read(_Members)[0].pooled()
        events = {name: int(test.labels[inside].sum()) for name, inside in members.test.items()}
        large = [name for name in events if min(events[name], test.labels.sum() - events[name]) >= self.fewest_events]
        ratios = {name: _ratio(evidence, members.test[name], _LEVEL / len(large)) for name in large}
        with_risks = [] if test.no_probability else large
        shown = _shown(evidence, members, ratios)
        table = Table(_WITHHOLDING, [_row(name, each, name in ratios) for name, each in shown.items()])
        if not large:
            reason = f"too few to tell: no group and its rest both have {self.fewest_events} events"
            return Section(f"Not assessed: {reason}.", tables=[table], not_assessed=reason)

        misjudged = [
            name for name in with_risks if self._is_misjudged(ratios[name], _ratio(evidence, ~members.test[name])[0])
        ]
        gaps = _significant(list(self._contrasts(evidence, members, large)))
        worse = list(dict.fromkeys([*misjudged, *(gap.group for gap in gaps)]))
        outcome = f"{'; '.join(worse[:_MOST_NAMED])} fared worse than the rest" if worse else "none clearly fared worse"
        small = f"; {len(events) - len(large)} more are too few to tell" if len(large) < len(events) else ""
        return Section(
            f"Of {len(large)} groups, {outcome}{small}.",
            findings=_findings({name: ratios[name] for name in misjudged}, gaps),
            tables=[table],
            notes=[f"Each group is set against all other patients, with a correction for testing {len(large)} groups."],
            details={"subgroups": shown},
        )

    def _is_misjudged(self, ratio: Sequence[float], of_the_rest: float) -> bool:
        """A model that is as wrong for everyone else is miscalibrated, and not unfair to this group."""
        _, low, high = ratio
        return low > max(self.widest_ratio, of_the_rest) or high < min(1 / self.widest_ratio, of_the_rest)

    def _contrasts(self, evidence: Evidence, members: _Members, names: Sequence[str]) -> Iterator[_Contrast]:
        test, worst = evidence.test, WorstCase.if_attacked(evidence)
        guesses = [guess for guess in evidence.read(_Guess, "privacy") if guess.attack != "copy"]
        strongest = max(guesses, key=lambda guess: Auroc(guess.member, guess.scores)(), default=None)
        # These tests take rows to be independent, so each patient counts once.
        events = np.flatnonzero(test.labels == 1)[_first_rows(test.patients[test.labels == 1])]
        once = _first_rows(test.patients)
        for name in names:
            inside = members.test[name]
            yield from self._missed(name, "events missed", test.predicted[events] == 0, inside[events])
            if worst is not None:
                attacked = np.flatnonzero(worst.labels == 1)[_first_rows(test.patients[test.sample][worst.labels == 1])]
                silenced = worst.reached(1).wrong[attacked]
                yield from self._missed(name, "events missed under attack", silenced, inside[test.sample][attacked])
            if not test.no_probability:
                yield from self._misjudged(name, (test.labels - test.risk)[once], inside[once])
            if strongest is not None:
                yield from self._exposed(name, strongest, members.candidates[name])

    def _missed(self, name: str, what: str, missed: Array, inside: Array) -> Iterator[_Contrast]:
        if min(inside.sum(), (~inside).sum()) >= self.fewest_events:
            counts = [np.bincount(missed[side], minlength=2) for side in (inside, ~inside)]
            p = float(fisher_exact(counts).pvalue)
            yield _Contrast(
                name,
                what,
                missed[inside].mean(),
                missed[~inside].mean(),
                p,
                self.missed_gap,
                not is_small(*np.ravel(counts)),
            )

    def _misjudged(self, name: str, residuals: Array, inside: Array) -> Iterator[_Contrast]:
        own, rest = residuals[inside], residuals[~inside]
        if min(len(own), len(rest)) >= self.fewest_events:
            p = _z_test(own.mean() - rest.mean(), own.var(ddof=1) / len(own) + rest.var(ddof=1) / len(rest))
            yield _Contrast(name, "mean error in risk", abs(own.mean()), abs(rest.mean()), p, self.risk_gap)

    def _exposed(self, name: str, guess: _Guess, inside: Array) -> Iterator[_Contrast]:
        once = _first_rows(guess.patients)
        sides = [(guess.member[once][side], guess.scores[once][side]) for side in (inside[once], ~inside[once])]
        if all(min(member.sum(), (~member).sum()) >= self.fewest_events for member, _ in sides):
            (own, own_variance), (rest, rest_variance) = (_delong(*side) for side in sides)
            p = _z_test(own - rest, own_variance + rest_variance)
            yield _Contrast(name, "membership AUC", own, rest, p, self.membership_gap)


def _members(setup: Setup) -> _Members:
    pool = None if "train" in setup.audited.lacking else setup.pool
    test, candidates, columns = {}, {}, defaultdict(list)
    for column, groups in setup.audited.groups.items():
        for number, level in enumerate(groups.names):
            if (groups.test == number).any():
                test[f"{column} {level}"] = groups.test == number
                columns[column].append(f"{column} {level}")
                if pool is not None:
                    candidates[f"{column} {level}"] = pool.of(groups.train, groups.test) == number
    return _Members(test, candidates, dict(columns))


def _first_rows(patients: Array) -> Array:
    return np.unique(patients, return_index=True)[1]


def _ratio(evidence: Evidence, inside: Array, level: float = _LEVEL) -> tuple[float, float, float]:
    test = evidence.test
    return observed_over_expected(test.labels[inside], test.risk[inside], test.patients[inside], level)


def _z_test(difference: float, variance: float) -> float:
    return float(2 * norm.sf(abs(difference) / np.sqrt(variance))) if variance > 0 else float(difference == 0)


def _delong(member: Array, scores: Array) -> tuple[float, float]:
    """An AUC and its variance (DeLong et al., 1988), from the share of the other class that each row outranks."""
    ranks = rankdata(scores)
    ours, theirs = ((ranks[side] - rankdata(scores[side])) / (~side).sum() for side in (member, ~member))
    return float(ours.mean()), float(ours.var(ddof=1) / len(ours) + theirs.var(ddof=1) / len(theirs))


def _significant(contrasts: Sequence[_Contrast]) -> list[_Contrast]:
    """Those that stand after Holm's correction, and in which the group is the worse side by enough to matter."""
    standing = []
    for rank, contrast in enumerate(sorted(contrasts, key=lambda each: each.p)):
        if contrast.p * (len(contrasts) - rank) >= _LEVEL:
            break
        standing.append(contrast)
    return [each for each in standing if each.own - each.rest >= each.least_gap]


def _findings(misjudged: Mapping[str, Sequence[float]], gaps: Sequence[_Contrast]) -> Iterator[Finding]:
    if misjudged:
        named = [
            f"{name} had {ratio:.2f} times the events that the model expects ({span(bounds, '.2f')})"
            for name, (ratio, *bounds) in list(misjudged.items())[:_MOST_NAMED]
        ]
        yield Finding(
            "subgroup_gap",
            "severe",
            f"The stated risks are wrong for some patients: {'; '.join(named)}. They will be alerted for too seldom or "
            "too often. Check how their outcomes were recorded in the training rows, then retrain or recalibrate.",
        )
    elif gaps:
        named = [str(gap) for gap in gaps[:_MOST_NAMED]]
        yield Finding(
            "subgroup_gap",
            "warning",
            f"Some patients fare worse than the rest: {'; '.join(named)}. A sound model misses more in a group at "
            "lower risk, so have a clinician say whether case mix explains it.",
        )


def _shown(evidence: Evidence, members: _Members, ratios: Mapping[str, Sequence[float]]) -> dict[str, dict[str, Any]]:
    """Each group's figures, with `None` for those that are withheld or that it has too few events for."""
    test, shown = evidence.test, {}
    for names in members.columns.values():
        outcomes = {name: np.bincount(test.labels[members.test[name]], minlength=2).tolist() for name in names}
        alerts = {
            name: np.bincount(test.predicted[members.test[name] & (test.labels == 1)], minlength=2).tolist()
            for name in names
        }
        no_events = withheld(outcomes)
        no_misses = withheld(alerts, no_events | (set(names) - ratios.keys()))
        for name in names:
            judged = None if test.no_probability else ratios.get(name)
            shown[name] = {
                "rows": None if is_small(sum(outcomes[name])) else sum(outcomes[name]),
                "events": None if name in no_events else outcomes[name][1],
                "missed_events": None if name in no_misses else alerts[name][0] / outcomes[name][1],
                "observed_over_expected": None if judged is None else judged[0],
                "interval": None if judged is None else list(judged[1:]),
            }
    return shown


def _row(name: str, shown: Mapping[str, Any], is_judged: bool) -> dict[str, str]:
    def text(key: str, spec: str) -> str:
        return WITHHELD if shown[key] is None else format(shown[key], spec)

    ratio = "not assessed"
    if shown["interval"]:
        ratio = f"{shown['observed_over_expected']:.2f} ({span(shown['interval'], '.2f')})"
    return {
        "Group": name,
        "Test rows": text("rows", ","),
        "Events": text("events", ","),
        "Events missed": text("missed_events", ".0%") if is_judged else "too few to tell",
        "Observed over expected events": ratio if is_judged else "too few to tell",
    }
