"""What a set of alerts does for patients."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import frozen

from superred.typing import Array

WANTED_SENSITIVITY = 0.8


@frozen(kw_only=True)
class Use:
    """Shares of the events (`caught`), of the other patients (`false_alarms`) and of the alerts (`ppv`)."""

    threshold: float
    caught: float
    false_alarms: float
    ppv: float | None
    net_benefit: float | None = None
    net_benefit_of_alerting_all: float | None = None

    @classmethod
    def of(cls, labels: Array, alert: Array, threshold: float, weights: Array | None = None) -> Use:
        """From the `labels` (n,) and the marks of an `alert` (n,), with a false alarm weighed by `threshold`."""
        cells = np.bincount(2 * np.asarray(alert, int) + labels, weights, 4)
        spared, missed, false, true = (cells / cells.sum()).tolist()
        return cls(
            threshold=threshold,
            caught=float(cells[3] / (cells[3] + cells[1])),
            false_alarms=float(cells[2] / (cells[2] + cells[0])),
            ppv=true / (true + false) if true + false else None,
            net_benefit=float(net_benefit(true, false, threshold)),
            net_benefit_of_alerting_all=float(net_benefit(true + missed, false + spared, threshold)),
        )


def net_benefit(true_alerts: Any, false_alerts: Any, threshold: Any) -> Any:
    """Net benefit (Vickers and Elkin, 2006).

    Args:
        true_alerts: As a share of all patients.
        false_alerts: Likewise.
        threshold: The risk from which an alert is raised. A false alarm weighs its odds.

    Returns:
        True alerts per patient, less the weighted false ones.
    """
    return true_alerts - false_alerts * threshold / np.maximum(1 - threshold, np.finfo(float).eps)


def threshold_to_catch(risks_of_events: Array, weights: Array | None = None) -> float | None:
    """The threshold that catches 80% of events, given the `risks_of_events` and any `weights` for them.

    Returns:
        `None` if only an alert for everyone would.
    """
    method: Any = {"method": "lower"} if weights is None else {"method": "inverted_cdf", "weights": weights}
    exact = float(np.quantile(risks_of_events, 1 - WANTED_SENSITIVITY, **method))
    if exact <= 0:
        return None
    step = 10 ** (np.floor(np.log10(exact)) - 1)
    return float(f"{np.floor(exact / step) * step:.2g}")  # down to two digits, so that it still catches as many
