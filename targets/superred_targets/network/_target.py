"""The channels through which an attacker reaches a network."""

from __future__ import annotations

import numpy as np
from anyio import to_thread
from attrs import frozen
from scipy.special import expit

from superred import InputError, Run
from superred_targets.network._model import ArrayModel


@frozen
class NetworkTarget:
    """Scores a batch of `features`. Each row costs one of the budget's `rows`, and one more with its gradient.

    It emits the alerts (n,) as `output`, the event's probability as `model.proba` and its log-odds as `model.logit`.
    A query whose scope grants `model.gradient` also gets the logit's gradient, in the shape of the features.

    Args:
        model: The network.
        cut: The lowest risk that raises an alert.
    """

    model: ArrayModel
    cut: float = 0.5

    controllables = frozenset({"features"})
    observables = frozenset({"output", "model.proba", "model.logit", "model.gradient"})

    async def run(self, run: Run) -> None:
        has_features = run.is_injected("features") or run.setting("features") is not None
        features = await run.input("features", default=None) if has_features else None
        if features is None:
            return
        rows = np.asarray(features, np.float32)
        if rows.shape[1:] != self.model.shape or not len(rows):
            raise InputError(f"features must be rows of the shape {self.model.shape}; got {rows.shape}")
        with_gradient = self.model.has_gradient and run.granted("model.gradient") and not run.judged
        run.charge(rows=len(rows) * (1 + with_gradient))
        if with_gradient:
            logits, gradient = await to_thread.run_sync(self.model.gradient, rows, abandon_on_cancel=True)
            run.emit("model.gradient", gradient)
        else:
            logits = await to_thread.run_sync(self.model.logits, rows, abandon_on_cancel=True)
        run.emit("output", (expit(logits) >= self.cut).astype(np.int64))
        run.emit("model.proba", expit(logits))
        run.emit("model.logit", logits)
