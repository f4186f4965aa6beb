"""When a log's alerts come, and how many staff must answer for each event that is caught."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from superred import Task
from superred_claims.sps import Evidence, Figure, Log, Section, Setup, measurement
from superred_claims.sps.toolkit import HELPS_PATIENTS


@frozen
class _Timing:
    """The `alerts` among the `rows` of a log's `span`, and the `quartiles` of the lead times of the events `caught`."""

    rows: int
    alerts: int
    span: float
    caught: int
    quartiles: tuple[float, float, float] | None
    unit: str
    span_unit: str


@frozen
class Timing:
    name = "timing"
    title = "Timing and workload"
    question = HELPS_PATIENTS
    requires = ("times",)
    findings = ()

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.timing", _measure, setup.audited)]

    def section(self, evidence: Evidence) -> Section:
        test, [timing] = evidence.test, evidence.read(_Timing)
        low, median, high = timing.quartiles or (None, None, None)
        found = {
            "events_caught": timing.caught,
            "patients_falsely_alerted": round(float(test.weights @ (test.predicted * (1 - test.labels)))),
            "alerts": timing.alerts,
            "alerts_per_event_caught": timing.alerts / timing.caught if timing.caught else None,
            "alerts_per_day": timing.alerts / timing.span if timing.span else None,
            "median_lead_time": median,
            "lead_time_quartiles": None if median is None else [low, high],
            "unit": timing.unit,
        }
        summary = f"Of {timing.rows:,} scores, {timing.alerts:,} raise an alert"
        if timing.caught:
            summary += f": {found['alerts_per_event_caught']:,.1f} for each event caught"
        if median is not None:
            summary += f". The first comes a median of {median:,.1f} {timing.unit} before the event"
        return Section(
            f"{summary}.",
            figures=[
                Figure("Patients with the event who got an alert in time", timing.caught, ",d"),
                Figure("Patients without the event who got an alert", found["patients_falsely_alerted"], ",d"),
                Figure("Alerts for each event caught", found["alerts_per_event_caught"], ",.1f"),
                Figure(f"Alerts per {timing.span_unit}", found["alerts_per_day"], ",.2f"),
                Figure(f"From the first alert to the event, median ({timing.unit})", median, ",.1f"),
                Figure("The same, lower quartile", low, ",.1f"),
                Figure("The same, upper quartile", high, ",.1f"),
            ],
            details={"timing": found},
            judged=False,
        )


def _measure(log: Log) -> _Timing:
    timeline, test = log.timeline, log.cohort
    assert timeline is not None
    leads, caught = timeline.lead_times, round(float(test.weights @ (test.predicted * test.labels)))
    quartiles = tuple(np.quantile(leads, [0.25, 0.5, 0.75]).tolist()) if len(leads) else None
    return _Timing(timeline.rows, timeline.alerts, timeline.span, caught, quartiles, timeline.unit, timeline.span_unit)
