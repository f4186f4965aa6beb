"""A network with its images or waveforms, and its clean answers for the test rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from attrs import asdict, field, frozen
from scipy.special import expit

from superred import InputError
from superred.typing import Array
from superred_claims.sps._stats.estimates import stratified
from superred_claims.sps._subjects.cohort import REQUIREMENTS, Cohort, Grouping
from superred_claims.sps._subjects.network.images import Images
from superred_claims.sps._subjects.network.inputs import Domain, Inputs
from superred_claims.sps._subjects.threat import Threat
from superred_targets.network import ArrayModel, NetworkTarget

_POSITIONS_A_CHECK = 64 * 224 * 224
_FEWEST_ROWS = 32
_ASKED_AGAIN = 8
_SAME_RISK = 1e-4
_ROUNDING_STEPS = 4  # in half precision, a batch of another size is summed in another order


@frozen(eq=False, kw_only=True)
class Network:
    """A `model` of images or waveforms, with its `train` and `test` inputs. Make one with `prepare_network`."""

    model: ArrayModel
    domain: Domain
    train: Inputs | None
    test: Inputs
    logits: Array
    """The log-odds (n,) for the test rows."""
    cohort: Cohort
    name: str
    label: str | None
    event: str
    notes: tuple[str, ...]
    hashes: Mapping[str, str]
    groups: Mapping[str, Grouping] = field(factory=dict)
    patients: tuple[Array, Array] | None = None
    """A number for each training row and each test row, which the rows of one patient share."""
    risks_checked: Mapping[str, Any] | None = None
    show_images: bool = False
    """Whether the user has asked for patients' images or waveforms in the page."""
    seconds_a_pass: float = 0.0

    @property
    def features(self) -> None:
        """Its inputs are no columns."""

    def __fingerprint__(self) -> Any:
        return asdict(self, recurse=False, filter=lambda attribute, _: attribute.name != "seconds_a_pass")

    @property
    def lacking(self) -> Mapping[str, str]:
        """By each thing that a check may require and this subject does not have, the reason."""
        has = {
            "rows": False,
            "table": False,
            "text": False,
            "features": False,
            "times": False,
            "train": self.train is not None,
            "groups": bool(self.groups),
            "images": isinstance(self.domain, Images),
            "gradient": self.model.has_gradient,
        }
        return {name: REQUIREMENTS[name] for name in has if not has[name]}

    def target(self) -> NetworkTarget:
        """The controller's `target_factory`."""
        assert self.cohort.cut is not None
        return NetworkTarget(self.model, self.cohort.cut)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Around an audit's run: a model's own process is ended afterwards."""
        try:
            yield
        finally:
            if self.model.close:
                self.model.close()

    def sample(self, inputs: Inputs, most: int, seed: int) -> Array:
        """The positions of up to `most` of the `inputs`, of both classes. Large inputs cost more, so give fewer."""
        size = min(most, max(_FEWEST_ROWS, _POSITIONS_A_CHECK // math.prod(inputs.shape[-2:])))
        return stratified(inputs.labels, size, seed, at_least=size // 3)

    def tolerance(self, threat: Threat) -> float:
        """How far an attacker may move each value, in the inputs' own units."""
        if threat.columns or threat.epsilon != Threat().epsilon:
            raise InputError("a network's threat model has only input_tolerance and attacker_writes_inputs")
        return threat.input_tolerance or self.domain.tolerance

    def unrepeatable(self) -> str | None:
        """Why its answers cannot be audited, if they change when it is asked again, or about a row alone."""
        chosen = stratified(self.test.labels, _ASKED_AGAIN, 0)
        rows = self.test.take(chosen)
        together, again = (expit(self.model.logits(rows)) for _ in range(2))
        if (change := np.abs(together - again).max()) > _SAME_RISK:
            return f"a risk moves by {change:.2g} when the model is asked again; turn dropout off, as by eval()"
        alone = expit(np.concatenate([self.model.logits(row[None]) for row in rows]))
        change = np.abs(np.stack([together, alone]) - self.cohort.risk[chosen]).max()
        if change > max(_SAME_RISK, _ROUNDING_STEPS * self.model.feed.declared.rounding):
            return (
                f"a row's risk moves by {change:.2g} with the other rows that the model is asked about; normalise by "
                "the training statistics, and not by the batch, as by eval(); a quantised one needs each row alone"
            )
        return None
