"""Whether the network was trained on its inputs in another form than the one that it now gets."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np
from attrs import evolve, frozen
from scipy.special import logit
from scipy.stats import entropy

from superred import InputError, Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Network, Section, Setup, measurement, setting
from superred_claims.sps._checks.network import rescaling, unlike
from superred_claims.sps.toolkit import SOUND_EVIDENCE, Auroc, log_loss, patient_count, sample_weights

_ROWS, _SEARCHED_ROWS = 300, 64
_MOST_FORMS = 11
_AS_GIVEN = "as given"
_AUROC_TIE = 0.005
_LEAST_GAIN = 0.1
_POOR_FIT = 0.8  # of the log-loss of always giving the event rate
_BEYOND_CALIBRATION = (1 / 16, 8)  # scales that no overconfident or timid network would gain by
_CLEAR_AUROC_GAIN = 0.05
_CLEARLY_LOWER_LOSS = 0.8
_FEWEST_UNLIKE = 3
_WAYS = {
    unlike.NEGATIVE: "fit them far better once inverted",
    unlike.SCALE: "are on another scale",
    unlike.LEVEL: "lie at another level",
}


@frozen(eq=False)
class _Forms:
    """What was measured.

    Args:
        fits: By form, the log-loss and the AUROC.
        rows: Which rows those are of, in words.
        of_the_rate: The log-loss of always giving the event rate.
        unweighted_loss: The log-loss as given, less the shift that training with balanced classes would have made.
        only_in_training: The forms that rank no better, and fit the training rows better but not the test rows.
        advice: How to put inputs of this kind into another form.
        unlike: The test rows that are unlike the training ones, by the way; `None` if they were not compared.
        unlike_loss: The log-loss on those rows.
    """

    fits: dict[str, tuple[float, float]]
    rows: str
    of_the_rate: float
    unweighted_loss: float = math.inf
    only_in_training: Sequence[str] = ()
    advice: str = ""
    unlike: dict[str, Array] | None = None
    unlike_loss: float = 0.0


@frozen(kw_only=True)
class Preprocessing:
    name = "preprocessing"
    title = "Inputs as in training"
    question = SOUND_EVIDENCE
    requires = ("arrays",)
    findings = ("inputs_mismatch",)

    log_loss_ratio: float = setting(0.8, "higher")
    unlike_rows: float = setting(0.02, "lower")

    def passes(self, setup: Setup) -> int:
        network, seed = setup.network, setup.profile.seed
        searched = rescaling.most_trials(network) * len(_chosen(network, _SEARCHED_ROWS, seed))
        return (1 + _MOST_FORMS) * len(_chosen(network, _ROWS, seed)) + searched

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.preprocessing", _measure, setup.network, setup.profile.seed)]

    def section(self, evidence: Evidence) -> Section:
        [forms] = evidence.read(_Forms)
        figures = [Figure(f"Log-loss on {forms.rows}, {form}", loss) for form, (loss, _) in forms.fits.items()]
        summaries, findings, notes, details = [], [], [], {}
        if form := self._better_form(forms):
            summaries.append(f"The model seems to expect inputs that are {form}.")
            findings.append(_wrong_form(forms, form))
        if forms.unlike is None:
            notes.append("The test inputs were not compared with training ones.")
        else:
            rows = np.sort(np.concatenate(list(forms.unlike.values())))
            figures.append(Figure("Test inputs that are unlike the training ones", len(rows), ",d"))
            details["unlike"] = {"count": len(rows), "test_rows": (rows + 1).tolist()}
            total = len(evidence.test.labels)
            if len(rows) > self.unlike_rows * total and patient_count(evidence.test.patients[rows]) >= _FEWEST_UNLIKE:
                summaries.append(f"{len(rows):,} of the {total:,} test inputs are unlike the training ones.")
                findings.append(_unlike_inputs(forms, summaries[-1]))
        summary = " ".join(summaries) or "No other usual form of the inputs makes the model fit better."
        return Section(summary, findings=findings, figures=figures, notes=notes, details=details)

    def _better_form(self, forms: _Forms) -> str | None:
        loss, auroc = forms.fits[_AS_GIVEN]
        loss = min(loss, forms.unweighted_loss)  # a form may undo class weights by chance
        # A form that only flattens an overconfident model lowers its loss too, but not below that of the event rate.
        # One that only sharpens a model which already fits may halve its loss, but by next to nothing.
        bar = min(self.log_loss_ratio * loss, forms.of_the_rate, loss - _LEAST_GAIN * forms.of_the_rate)
        better = {form: fit for form, fit in forms.fits.items() if fit[0] < bar and fit[1] >= auroc - _AUROC_TIE}
        confirmed = [form for form in better if form not in forms.only_in_training]
        return min(confirmed, key=better.__getitem__, default=None)


def _wrong_form(forms: _Forms, form: str) -> Finding:
    (loss, auroc), (new_loss, new_auroc) = forms.fits[_AS_GIVEN], forms.fits[form]
    message = (
        f"The model fits the {forms.rows} better when they are {form}: log-loss {loss:.2f} becomes {new_loss:.2f}, and "
        f"AUROC {auroc:.2f} becomes {new_auroc:.2f}. So its risks are wrong, and this report is not about the model "
        f"that was meant. Put its preprocessing inside it, and audit again. {forms.advice}"
    )
    return Finding("inputs_mismatch", "severe", message.strip(), rules_out=True)


def _unlike_inputs(forms: _Forms, summary: str) -> Finding:
    """It rules the model out only if it does worse on those rows than the event rate would."""
    assert forms.unlike is not None
    ways = [f"{len(forms.unlike[way]):,} {words}" for way, words in _WAYS.items() if len(forms.unlike[way])]
    message = (
        f"{summary} Of these, {' and '.join(ways)}. Before changing the model, read the test inputs as the training "
        f"ones were read, and audit again; the JSON lists them under details.unlike. {forms.advice}"
    )
    if forms.unlike_loss > forms.of_the_rate:
        return Finding("inputs_mismatch", "severe", message, rules_out=True)
    return Finding("inputs_mismatch", "warning", message, blocks=True)


def _chosen(network: Network, most: int, seed: int) -> Array:
    return network.sample(network.train or network.test, most, seed)


def _measure(network: Network, seed: int) -> _Forms:
    known = network.train or network.test
    of_the_rate = float(entropy(np.bincount(known.labels)))
    found, unlike_loss = unlike.unlike_rows(network), 0.0
    if found is not None and len(rows := np.concatenate(list(found.values()))):
        unlike_loss = log_loss(network.test.labels[rows], network.logits[rows])
    whose = "training" if network.train else "test"
    rows_in_words, advice = f"{whose} {network.domain.noun}", network.domain.advice
    unfitted = _Forms({}, rows_in_words, of_the_rate, advice=advice, unlike=found, unlike_loss=unlike_loss)
    return _fitted(network, unfitted, seed)


def _fitted(network: Network, forms: _Forms, seed: int) -> _Forms:
    """With the usual forms; and if the model fits poorly, any other scale and offset that suit it clearly better."""
    known, chosen = network.train or network.test, _chosen(network, _ROWS, seed)
    rows, labels, weights = known.take(chosen), known.labels[chosen], sample_weights(known.labels, chosen)

    def fit(logits: Array) -> tuple[float, float]:
        return log_loss(labels, logits, weights), Auroc(labels, logits)()

    as_given = network.model.logits(rows)
    fits = {_AS_GIVEN: fit(as_given)}
    for name, form in network.domain.forms(rows):
        with suppress(InputError):  # a model that refuses a form does not expect it
            fits[name] = fit(network.model.logits(form))
    searched = {}
    if fits[_AS_GIVEN][0] >= _POOR_FIT * forms.of_the_rate:
        few = _chosen(network, _SEARCHED_ROWS, seed)
        loss_of_few = partial(log_loss, known.labels[few], weights=sample_weights(known.labels, few))
        best = rescaling.search(network, known.take(few), loss_of_few)
        with suppress(InputError):
            if _is_beyond_calibration(best.scale, found := fit(network.model.logits(best(rows))), fits):
                name = network.domain.rescaled_in_words(best.scale, best.zero)
                fits[name], searched[name] = found, best
    return evolve(
        forms,
        fits=fits,
        unweighted_loss=log_loss(labels, as_given + logit(known.labels.mean()), weights),
        only_in_training=list(_only_in_training(network, fits, searched, seed)) if network.train else (),
    )


def _is_beyond_calibration(scale: float, fit: tuple[float, float], fits: Mapping[str, tuple[float, float]]) -> bool:
    """A search can also mend a sound model's calibration, by a modest scale or by the offset alone."""
    is_modest = _BEYOND_CALIBRATION[0] < scale < _BEYOND_CALIBRATION[1]
    ranks_better = fit[1] > fits[_AS_GIVEN][1] + _CLEAR_AUROC_GAIN
    beats_the_rest = fit[0] < _CLEARLY_LOWER_LOSS * min(loss for loss, _ in fits.values())
    return beats_the_rest and (ranks_better or not is_modest)


def _only_in_training(
    network: Network,
    fits: Mapping[str, tuple[float, float]],
    searched: Mapping[str, Callable[[Array], Array]],
    seed: int,
) -> Iterator[str]:
    """Whatever sharpens a model lowers its loss on the rows that it has learned by heart."""
    loss, auroc = fits[_AS_GIVEN]
    in_doubt = [name for name, fit in fits.items() if fit[0] < loss and abs(fit[1] - auroc) <= _AUROC_TIE]
    if not in_doubt:
        return
    chosen = network.sample(network.test, _ROWS, seed)
    rows, weights = network.test.take(chosen), sample_weights(network.test.labels, chosen)
    loss_of = partial(log_loss, network.test.labels[chosen], weights=weights)
    for name, form in chain(network.domain.forms(rows), ((name, each(rows)) for name, each in searched.items())):
        with suppress(InputError):
            if name in in_doubt and loss_of(network.model.logits(form)) >= loss_of(network.logits[chosen]):
                yield name
