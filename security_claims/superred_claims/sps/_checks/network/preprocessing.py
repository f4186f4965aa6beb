"""Whether the network was trained on its inputs in another form than the one that it now gets."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from attrs import frozen
from scipy.stats import entropy

from superred import InputError, Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Network, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import SOUND_EVIDENCE, Auroc, sample_weights

_ROWS = 300
_MOST_FORMS = 9
_AS_GIVEN = "as given"
_AUROC_TIE = 0.005
_LEAST_GAIN = 0.1


@frozen
class _Forms:
    """By form, the log-loss and the AUROC on the `rows`; and the log-loss of always giving the event rate."""

    fits: dict[str, tuple[float, float]]
    rows: str
    of_the_rate: float


@frozen(kw_only=True)
class Preprocessing:
    name = "preprocessing"
    title = "Inputs as in training"
    question = SOUND_EVIDENCE
    requires = ("arrays",)
    findings = ("inputs_mismatch",)

    log_loss_ratio: float = setting(0.8, "higher")

    def passes(self, setup: Setup) -> int:
        return (1 + _MOST_FORMS) * len(_chosen(setup.network, setup.profile.seed))

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.preprocessing", _measure, setup.network, setup.profile.seed)]

    def section(self, evidence: Evidence) -> Section:
        [forms] = evidence.read(_Forms)
        figures = [Figure(f"Log-loss on {forms.rows}, {form}", loss) for form, (loss, _) in forms.fits.items()]
        loss, auroc = forms.fits[_AS_GIVEN]
        # A form that only flattens an overconfident model lowers its loss too, but not below that of the event rate.
        # One that only sharpens a model which already fits may halve its loss, but by next to nothing.
        bar = min(self.log_loss_ratio * loss, forms.of_the_rate, loss - _LEAST_GAIN * forms.of_the_rate)
        better = {form: fit for form, fit in forms.fits.items() if fit[0] < bar and fit[1] >= auroc - _AUROC_TIE}
        if not better:
            return Section("No other usual form of the inputs makes the model fit better.", figures=figures)
        form = min(better, key=better.__getitem__)
        message = (
            f"The model fits the {forms.rows} better when they are {form}: log-loss {loss:.2f} becomes "
            f"{better[form][0]:.2f}, and AUROC {auroc:.2f} becomes {better[form][1]:.2f}. So its risks are wrong, and "
            "this report is not about the model that was meant. Put its preprocessing inside it, and audit again."
        )
        finding = Finding("inputs_mismatch", "severe", message, rules_out=True)
        return Section(f"The model seems to expect inputs that are {form}.", findings=[finding], figures=figures)


def _chosen(network: Network, seed: int) -> Array:
    return network.sample(network.train or network.test, _ROWS, seed)


def _measure(network: Network, seed: int) -> _Forms:
    known, chosen = network.train or network.test, _chosen(network, seed)
    rows, labels, weights = known.take(chosen), known.labels[chosen], sample_weights(known.labels, chosen)

    def fit(form: Array) -> tuple[float, float]:
        logits = network.model.logits(form)
        return float(np.average(np.logaddexp(0, logits) - labels * logits, weights=weights)), Auroc(labels, logits)()

    fits = {_AS_GIVEN: fit(rows)}
    for name, form in network.domain.forms(rows):
        with suppress(InputError):  # a model that refuses a form does not expect it
            fits[name] = fit(form)
    whose = "training" if network.train else "test"
    return _Forms(fits, f"{whose} {network.domain.noun}", float(entropy(np.bincount(known.labels))))
