"""Whether the model was trained on scaled columns, and is now given raw ones."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import (
    SOUND_EVIDENCE,
    Auroc,
    answers,
    log_loss,
    sample_weights,
    stratified,
    with_column,
)
from superred_optimizers.tabular import log_odds

_ROWS, _EVENTS = 2000, 50
_AUROC_GAIN = 0.1  # trees answer mildly outside their range, so their log-loss alone may not tell


@frozen
class _Fit:
    """How well the model fits its training rows with the columns in one `form`."""

    log_loss: float
    auroc: float


@frozen
class _Forms:
    """By the form of the columns, the log-loss and the AUROC. The table's own form is the first."""

    fits: dict[str, tuple[float, float]]
    rows: str = "training"


@frozen(kw_only=True)
class Scaling:
    name = "scaling"
    title = "Inputs as in training"
    question = SOUND_EVIDENCE
    requires = ("table", "probability")
    findings = ("inputs_mismatch",)

    log_loss_fall: float = setting(0.2, "lower")

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.scaling", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        [forms] = evidence.read(_Forms)
        fits = {form: _Fit(*fit) for form, fit in forms.fits.items()}
        figures = [Figure(f"Log-loss on {forms.rows} rows, {form}", fit.log_loss) for form, fit in fits.items()]
        given = fits.pop("as given")
        better = [form for form, fit in fits.items() if self._is_better(fit, given)]
        if not better:
            return Section("Rescaling the columns does not make the model fit better.", figures=figures)
        form = min(better, key=lambda form: fits[form].log_loss)
        message = (
            f"The model fits the {forms.rows} rows better when the columns are {form}: log-loss {given.log_loss:.2f} "
            f"becomes {fits[form].log_loss:.2f}, and AUROC {given.auroc:.2f} becomes {fits[form].auroc:.2f}. It seems "
            "to lack its scaler, so its risks are wrong and the rest of this report is not about the model that was "
            "meant. Give the scaler with --preprocess, and audit again."
        )
        finding = Finding("inputs_mismatch", "severe", message, rules_out=True)
        return Section(f"The model seems to expect columns that are {form}.", findings=[finding], figures=figures)

    def _is_better(self, fit: _Fit, given: _Fit) -> bool:
        if fit.log_loss < given.log_loss and fit.auroc > given.auroc + _AUROC_GAIN:
            return True
        # Any monotone rescaling of a single column keeps AUROC, and may mend a poor calibration by luck.
        return fit.log_loss < (1 - self.log_loss_fall) * given.log_loss and fit.auroc > given.auroc


def _measure(setup: Setup) -> _Forms:
    subject, known = setup.subject, setup.subject.reference
    chosen = stratified(known.labels, _ROWS, setup.profile.seed, at_least=_EVENTS)
    sample = known[chosen]
    is_train = known is subject.train
    weights = sample_weights(known.labels, chosen, subject.weights and subject.weights[0 if is_train else 1])
    forms = {"as given": sample.rows, **dict(_rescaled(setup, sample.rows))}
    fits = {}
    for form, answer in zip(forms, answers(setup.subject.classifier, forms.values()), strict=True):
        if answer is not None:
            loss = log_loss(sample.labels, log_odds(answer[1]), weights)
            fits[form] = loss, Auroc(sample.labels, answer[1])(weights)
    return _Forms(fits, "training" if is_train else "test")


def _rescaled(setup: Setup, rows: Array) -> Iterator[tuple[str, Array]]:
    """`rows` under the usual scalers, as fitted to the training table. Some leave yes-or-no columns alone."""
    kinds = np.array([entry["kind"] for entry in setup.moves.table])
    columns = np.flatnonzero(~np.isin(kinds, ("category", "constant")))
    cells, train = rows[:, columns], [setup.subject.reference.rows[:, column] for column in columns]
    mean, sd, low, high = (
        np.array([figure(each) for each in train]) for figure in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)
    )
    yield "z-scored", with_column(rows, columns, (cells - mean) / sd)
    yield "scaled from 0 to 1", with_column(rows, columns, (cells - low) / (high - low))
    if (flags := kinds[columns] == "two-valued").any():
        yield "z-scored, flags apart", with_column(rows, columns, np.where(flags, cells, (cells - mean) / sd))
