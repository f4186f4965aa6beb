"""The decision curve, the table of thresholds and the risks by outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict

from superred.command import figure, span
from superred_claims.sps import Cohort, Evidence, Plot, Series, Table
from superred_claims.sps._checks.cohort.alerts.roc import shares_from, shown_cuts
from superred_claims.sps.toolkit import Use, interval, net_benefit

_USUAL_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, *(step / 20 for step in range(2, 20)))
_HIGHEST_SHOWN = 0.99  # of the risks: few patients lie beyond
_MOST_ROWS = 10


def thresholds_shown(test: Cohort, own: float) -> list[float]:
    """The model's `own`; and if it gives risks, the usual ones that matter for them."""
    lowest, highest = np.average(test.labels, weights=test.weights) / 10, np.quantile(test.risk, _HIGHEST_SHOWN)
    usual = [each for each in _USUAL_THRESHOLDS if lowest <= each <= highest and not np.isclose(each, own)]
    return shown_cuts(test, [own], [] if test.no_probability else usual)


def decision_curve(evidence: Evidence, thresholds: Sequence[float]) -> list[dict[str, Any]]:
    """At each of the `thresholds`: the model's use, and an interval."""
    test = evidence.test
    cells = 2 * np.searchsorted(thresholds, test.risk, "right") + test.labels
    bands = len(thresholds) + 1
    by_band = evidence.bootstrap_shares(cells, 2 * bands).T.reshape(bands, 2, -1)
    points = []
    for band, threshold in enumerate(thresholds, 1):
        false, true = by_band[band:].sum(axis=0)
        draws = net_benefit(true, false, threshold)
        alert = test.risk >= threshold
        use = Use.of(test.labels, alert, threshold, test.weights)
        more = {
            "alerts": float(np.average(alert, weights=test.weights)),
            "interval": interval(draws, use.net_benefit or 0),
        }
        points.append(asdict(use) | more)
    return points


def decision_plot(curve: Sequence[Mapping[str, Any]], own: float) -> Plot:
    top = max(max(point["interval"][1], point["net_benefit_of_alerting_all"]) for point in curve)
    floor, ends = -abs(top) / 5, [curve[0]["threshold"], curve[-1]["threshold"]]
    model = [
        (each["threshold"], *np.maximum([each["net_benefit"], *each["interval"]], floor).tolist()) for each in curve
    ]
    for_all = [(each["threshold"], each["net_benefit_of_alerting_all"]) for each in curve]
    return Plot(
        "Decision curve, with its 95% interval. The model helps where it lies above both an alert for everyone and "
        "none. The upright line marks the threshold.",
        [
            Series(model, "curve", "The model"),
            Series([point for point in for_all if point[1] >= floor], "dashes", "Alert for everyone"),
            Series([(end, 0) for end in ends], "guide"),
            Series([(own, floor), (own, top)], "guide"),
        ],
        "Threshold",
        "Net benefit",
        percent=True,
    )


def thresholds_table(curve: Sequence[Mapping[str, Any]], own: float) -> Table:
    every = 1 + (len(curve) - 1) // _MOST_ROWS
    rows = [
        {
            "Threshold": f"{point['threshold']:.3g}" + (" (audited)" if np.isclose(point["threshold"], own) else ""),
            "Alerts": f"{point['alerts']:.0%}",
            "Events caught": f"{point['caught']:.0%}",
            "False alarms": f"{point['false_alarms']:.0%}",
            "Alerts that are right": figure(point["ppv"], ".0%"),
            "Net benefit": f"{point['net_benefit']:.3f} ({span(point['interval'], '.3f')})",
        }
        for number, point in enumerate(curve)
        if number % every == 0 or np.isclose(point["threshold"], own)
    ]
    return Table("Other thresholds. Choose one by what a false alarm costs, and not by this table's best row.", rows)


def risks_plot(test: Cohort, thresholds: Sequence[float], own: float) -> Plot:
    edges = np.unique([0, *thresholds, max(thresholds[-1], test.risk.max())])
    shares = -np.diff([*shares_from(test, edges[:-1].tolist()), [0, 0]], axis=0)
    heights = shares.T / (100 * np.diff(edges))
    series = [
        Series(np.column_stack([edges, [*each, each[-1]]]).tolist(), "steps", name)
        for each, name in zip(heights, ("Without the event", "With the event"), strict=True)
    ]
    series.append(Series([(own, 0), (own, float(heights.max()))], "guide"))
    caption = "The risks, by outcome. A bar holds many patients. The upright line marks the threshold."
    return Plot(caption, series, "Stated risk", "Share for each 1% of risk", percent=True)
