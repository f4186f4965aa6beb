"""Each group's figures and their tables, with no count of 1 to 10."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from superred.command import span
from superred.typing import Array
from superred_claims.sps import Cohort, Figure, Table
from superred_claims.sps._checks.cohort.alerts.shares import alerted, cases_of, share_of
from superred_claims.sps._checks.cohort.subgroups import skill
from superred_claims.sps._checks.cohort.subgroups.members import Members
from superred_claims.sps.toolkit import WITHHELD, is_small, patient_count, patients_by_class, withheld

Shown = Mapping[str, Mapping[str, Any]]
"""By group, its figures."""

_WITHHOLDING = "A figure is withheld where it would show a count of 1 to 10, alone or with the others and the totals."
_TOO_FEW = "too few to tell"
_OF_ALERTS = {
    "alert_rate": "Alerts",
    "caught": "Events caught",
    "false_alarms": "False alarms",
    "ppv": "Alerts that are right",
}


def figures_shown(test: Cohort, members: Members, ratios: Mapping[str, Sequence[float]], fewest: int) -> Shown:
    """Each group's figures, with `None` for those that are withheld or that it has too few events for."""
    shown = {}
    for names in members.columns.values():
        groups = {name: members.test[name] for name in names}
        no_events = _withheld(groups, test.labels, test.patients)
        events_of = {name: inside & (test.labels == 1) for name, inside in groups.items()}
        no_misses = _withheld(events_of, test.predicted, test.patients, no_events | (set(names) - ratios.keys()))
        others_of = {name: inside & (test.labels == 0) for name, inside in groups.items()}
        no_alarms = _withheld(others_of, test.predicted, test.patients, no_events)
        for name in names:
            judged = ratios.get(name)
            inside, events = groups[name], events_of[name]
            auroc = skill.auroc_in(test, inside, fewest) if name in ratios else None
            shown[name] = {
                "rows": None if is_small(patient_count(test.patients[inside])) else int(inside.sum()),
                "events": None if name in no_events else int(events.sum()),
                "missed_events": None
                if name in no_misses
                else float(np.average(test.predicted[events] == 0, weights=test.weights[events])),
                "observed_over_expected": None if judged is None else judged[0],
                "interval": None if judged is None else list(judged[1:]),
                "auroc": None if auroc is None else round(auroc(), 3),
                "auroc_interval": None if auroc is None else auroc.interval(test.patients[inside]),
                **_of_alerts(test, inside, of_events=name not in no_misses, of_others=name not in no_alarms),
            }
    return shown


def _of_alerts(test: Cohort, inside: Array, *, of_events: bool, of_others: bool) -> dict[str, Any]:
    """The alert rate and the share that is right need both outcomes' alerts: with one, they would give the other."""
    event, figures = test.labels == 1, dict[str, Figure]()
    if of_events:
        figures["caught"] = alerted("", test, inside & event)
    if of_others:
        figures["false_alarms"] = alerted("", test, inside & ~event)
    if of_events and of_others:
        figures["alert_rate"] = alerted("", test, inside)
        figures["ppv"] = share_of("", test, event, inside & (test.predicted == 1))
    found: dict[str, Any] = {}
    for key in _OF_ALERTS:
        figure = figures.get(key, Figure("", None))
        found |= {key: figure.value, f"{key}_interval": figure.interval and list(figure.interval)}
    return found


def _withheld(groups: Mapping[str, Array], classes: Array, patients: Array, already: Collection[str] = ()) -> set[str]:
    """The `groups` whose rows cannot be told by their `classes` (n,), as too few patients would be behind a count."""

    def counts(names: Collection[str]) -> list[int]:
        inside = np.any([groups[name] for name in names], axis=0)
        return patients_by_class(classes[inside], patients[inside])

    return withheld({name: counts([name]) for name in groups}, already, counts)


def who_table(test: Cohort, shown: Shown) -> Table:
    """All the test rows, and then each group."""
    total, cases = len(test.labels), cases_of(test)
    rows = []
    for name, each in {"All": {"rows": total, "events": int(test.labels.sum())}, **shown}.items():
        count, events = each["rows"], each["events"]
        rows.append(
            {
                "Group": name,
                cases.capitalize(): WITHHELD if count is None else f"{count:,} ({count / total:.0%})",
                "With the event": WITHHELD if None in (count, events) else f"{events:,} ({events / count:.1%})",
            }
        )
    caption = "Who the patients were."
    if cases == "rows":
        caption += f" The rows are of {patient_count(test.patients):,} patients."
    if test.censored:
        caption += " Only those whose outcome is known are counted, without weights."
    return Table(f"{caption} {_WITHHOLDING if shown else 'No column gives their sex, age, race or site.'}", rows)


def group_tables(test: Cohort, shown: Shown) -> list[Table]:
    of_alerts, of_risks = [], []
    for name, each in shown.items():
        shares = {
            title: _cell(each[key], each[f"{key}_interval"], ".0%", WITHHELD) for key, title in _OF_ALERTS.items()
        }
        if each["alert_rate"] == 0:
            shares[_OF_ALERTS["ppv"]] = "no alerts"
        of_alerts.append({"Group": name, **shares})
        of_risks.append(
            {
                "Group": name,
                "AUROC": _cell(each["auroc"], each["auroc_interval"], ".2f", _TOO_FEW),
                "Observed over expected events": _cell(
                    each["observed_over_expected"], each["interval"], ".2f", _TOO_FEW
                ),
            }
        )
    return [
        who_table(test, shown),
        Table("Each group's alerts. False alarms are a share of those without the event.", of_alerts),
        Table("How well each group is ranked, and whether its risks are too high or too low.", of_risks),
    ]


def _cell(value: float | None, bounds: Sequence[float] | None, spec: str, otherwise: str) -> str:
    return otherwise if value is None else f"{value:{spec}} ({span(bounds, spec)})"
