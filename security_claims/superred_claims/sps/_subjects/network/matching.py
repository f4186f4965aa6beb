"""Which of a network's columns stand for the event. Where its numbers leave that open, the labels must bear it out."""

from __future__ import annotations

from itertools import product

import numpy as np
from attrs import evolve, frozen

from superred import InputError
from superred.typing import Array
from superred_claims.sps._stats.estimates import Auroc, log_loss, sample_weights, stratified
from superred_claims.sps._subjects.labels import listed
from superred_claims.sps._subjects.network.event import Event
from superred_claims.sps._subjects.network.inputs import Inputs
from superred_targets.network import ArrayModel, Reading

_ROWS = 300
_COIN = 0.5
_BEYOND_CHANCE = 3  # standard errors
_AUROC_TIE, _FAR_BETTER = 0.01, 0.05
_FAR_LOWER_LOSS = 0.8
_OPPOSED, _MIRRORED = -0.5, -0.9  # correlations; training pushes the logits of two classes apart


@frozen(eq=False)
class _Trial:
    """The network's `outputs` (n, k) for a sample of rows, with their `labels` and `weights` (n,)."""

    outputs: Array
    labels: Array
    weights: Array

    @classmethod
    def of(cls, network: ArrayModel, known: Inputs) -> _Trial:
        chosen = stratified(known.labels, _ROWS, 0, at_least=_ROWS // 3)
        outputs = np.concatenate([network.outputs(rows) for rows in known.batches(chosen, network.batch)])
        network.reading.check(outputs)
        return cls(outputs, known.labels[chosen], sample_weights(known.labels, chosen))

    @property
    def error(self) -> float:
        """The standard error of an AUROC without skill, which is the largest."""
        return float(np.sqrt((1 / np.bincount(self.labels)).sum() / 12))

    @property
    def correlation(self) -> float:
        """That of two columns; 0 if there are more, or one is constant."""
        if self.outputs.shape[1] != 2 or not np.ptp(self.outputs, axis=0).all():
            return 0.0
        return float(np.corrcoef(self.outputs.T)[0, 1])

    def auroc(self, reading: Reading) -> float:
        return Auroc(self.labels, reading.logit(self.outputs))()

    def loss(self, reading: Reading) -> float:
        return log_loss(self.labels, reading.logit(self.outputs), self.weights)

    def upright(self, reading: Reading) -> Reading:
        """`reading` or its opposite, whichever ranks the events higher."""
        return reading if self.auroc(reading) >= _COIN else evolve(reading, is_reversed=not reading.is_reversed)


def matched(
    network: ArrayModel, event: Event, train: Inputs | None, test: Inputs, notes: list[str], *, is_confirmed: bool
) -> ArrayModel:
    """The `network`, read for the `event`.

    Args:
        network: As its own numbers and --model-output have it read.
        event: The event among the labels.
        train: The training rows, if there are any.
        test: The test rows.
        notes: Gets a sentence on how it is read.
        is_confirmed: Whether --risk will show a wrong reading, so that the labels need not.

    Raises:
        InputError: If the labels show that its outputs may mean something else.
    """
    known, reading = train or test, network.reading
    by_name = network.columns_of(event.classes)
    if network.choice.column is not None:
        if reading.is_assumed and not is_confirmed:
            _check_stands_alone(_Trial.of(network, known), reading)
        if not reading.others and len(event.classes) == 2 and event.positions == (0,):
            reading = _Trial.of(network, known).upright(reading)  # it may be the risk of the label 0, or of 1
    elif by_name is not None and len(by_name) == len(event.classes):
        reading = reading.of_classes(tuple(by_name[each] for each in event.positions), network.width)
    elif network.width > 2:
        reading = reading.of_classes(event.positions, network.width)
        notes.append(
            f"The model does not name its classes, so they were taken in sorted order: {listed(event.classes)}."
        )
        if not is_confirmed:
            _check_class_order(_Trial.of(network, known), reading)
    else:
        if reading.is_assumed and not is_confirmed:
            _check_two_classes(_Trial.of(network, known), reading)
        reading = _of_two_classes(network, event, train, notes)
    notes.append(_in_words(network, reading))
    return evolve(network, reading=reading)


def _of_two_classes(network: ArrayModel, event: Event, train: Inputs | None, notes: list[str]) -> Reading:
    """For one number, or two classes. If the labels do not say which is the model's class 1, the training rows do."""
    reading = network.reading
    if event.is_ordered and len(event.classes) == 2:
        return evolve(reading, is_reversed=event.positions == (0,))
    if train is not None:
        reading = _Trial.of(network, train).upright(reading)
    position = 0 if reading.is_reversed else 1
    notes.append(f"The model does not name its classes. The event was taken for its class {position}.")
    return reading


def _check_two_classes(trial: _Trial, difference: Reading) -> None:
    """The difference of two classes' logits foretells the event as well as either. That of two diseases' does not."""
    difference = trial.upright(difference)
    alone = max((trial.upright(Reading(event=(column,))) for column in (0, 1)), key=trial.auroc)
    together, best = trial.auroc(difference), trial.auroc(alone)
    if max(together, best) < _COIN + _BEYOND_CHANCE * trial.error:
        return  # it has no skill in any reading, which the audit will say
    ranks_as_well = together >= best - max(_AUROC_TIE, trial.error / 2)
    if ranks_as_well and (trial.correlation < _OPPOSED or trial.loss(difference) <= trial.loss(alone)):
        return
    raise InputError(
        f"the model gives two logits, and the labels do not show them to be two classes: its column {alone.event[0]} "
        f"alone fits them better than their difference does (AUROC {best:.2f} and {together:.2f}). If they are two "
        "outcomes, choose one with --model-output, by its position from 0. If they are classes, give the event's as in "
        "--model-output 'softmax:1'"
    )


def _check_stands_alone(trial: _Trial, alone: Reading) -> None:
    """A logit that was trained under a softmax means little without the others."""
    if not np.isfinite(trial.outputs).all():
        return
    among_classes = alone.of_classes(alone.event, trial.outputs.shape[1])
    auroc = trial.auroc(among_classes)
    has_skill = auroc > _COIN + _BEYOND_CHANCE * trial.error
    gain = auroc - trial.auroc(alone)
    fits_far_better = gain > _FAR_BETTER or trial.loss(among_classes) < _FAR_LOWER_LOSS * trial.loss(alone)
    if trial.correlation < _MIRRORED or (has_skill and gain >= 0 and fits_far_better):
        [column] = alone.event
        raise InputError(
            "the chosen logit seems to be one class of a softmax, and not an outcome of its own under a sigmoid. Say "
            f"which your system uses, before the name or the position, as in --model-output 'softmax:{column}' or "
            f"'sigmoid:{column}'"
        )


def _check_class_order(trial: _Trial, reading: Reading) -> None:
    count, best = len(reading.columns), 0.0
    for swap in product(reading.event, reading.others):
        swapped = tuple(set(reading.event) ^ set(swap))
        best = max(best, trial.auroc(reading.of_classes(swapped, count)))
    if best - trial.auroc(reading) >= max(_FAR_BETTER, _BEYOND_CHANCE * trial.error):
        raise InputError(
            "the model does not name its classes, and they are not in sorted order: another of its outputs foretells "
            "the event far better. Write the labels as the numbers that it learned, from 0, or confirm its risks with "
            "--risk"
        )


def _in_words(network: ArrayModel, reading: Reading) -> str:
    choice = network.choice
    kind = "logits" if reading.are_logits else "probabilities"
    words = f"The model's outputs were taken for {kind}."
    if choice.head != "0":
        words = f"Of the model's outputs, {choice.head} was audited, and taken for {kind}."
    if choice.column is not None:
        column = choice.names[choice.column] if choice.names else choice.column
        words += f" Its column {column} was read as {'the opposite of ' if reading.is_reversed else ''}the event."
    if reading.are_logits and network.width > 1:
        words += f" The risk is by a {'softmax of all its columns' if reading.others else 'sigmoid of that one'}."
    return words
