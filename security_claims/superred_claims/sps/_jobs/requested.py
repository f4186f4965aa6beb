"""The audit that a request asks for."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

from superred import InputError
from superred_claims.sps._jobs.audit import AnyProfile, Factory, run
from superred_claims.sps._sections.report import Report
from superred_claims.sps._subjects.log.prepare import prepare_log
from superred_claims.sps._subjects.network.prepare import prepare_network
from superred_claims.sps._subjects.table.prepare import prepare


def audit(
    model: Any = None,
    train: Any = None,
    test: Any = None,
    *,
    label: Hashable | None = None,
    positive: object = None,
    drop: Collection[Hashable] = (),
    threshold: float | None = None,
    patient: Hashable | None = None,
    groups: Collection[Hashable] | None = None,
    profile: AnyProfile | str = "strict",
    replace: Mapping[str, Factory] | None = None,
    accept: Mapping[str, str] | None = None,
    **inputs: Any,
) -> Report:
    """Audit a fitted model, a log of its risks, or a network. It is `prepare` and then `run`.

    Args:
        model: A fitted object, a function, a file or a URL. Without one, `test` is a log of its risks.
        train: The training rows, as an `(X, y)` pair or a DataFrame that holds `label`; or `None`.
        test: The held-out rows, likewise.
        label: The outcome's column.
        positive: The label of the event, unless the labels are 0 and 1 or the like.
        drop: Columns that are not features.
        threshold: The risk from which an alert is raised in care; by default, as the model decides.
        patient: The column of patients' ids, if a patient may have several rows.
        groups: The columns whose groups of patients are compared.
        profile: "strict", "published" or "described"; or a profile with your own settings.
        replace: Optimizer factories, by the name of the attacker that each replaces.
        accept: By a finding's id, the reason for which you take that risk.
        **inputs: Further arguments of `prepare`; of `prepare_log`, without a model; or of `prepare_network`, with
            `kind="image"` or `kind="waveform"`.

    Returns:
        The report. If a check could not be completed, its verdict is "INCONCLUSIVE".

    Raises:
        InputError: If the model, a table or an argument cannot be used. The message names the cause.

    Examples:
        A log whose risks are a tenth of the true ones:

        >>> import numpy as np
        >>> import pandas as pd
        >>> from superred_claims import sps
        >>> rng = np.random.default_rng(0)
        >>> true_risk = rng.beta(0.5, 1, 1000)
        >>> log = pd.DataFrame({"risk": true_risk / 10, "died": rng.random(1000) < true_risk})
        >>> report = sps.audit(test=log, risk="risk", label="died", threshold=0.03)
        >>> report.verdict, "miscalibrated" in [finding.id for finding in report.findings]
        ('NOT RECOMMENDED', True)

        With a model, it is `sps.audit(model, (x_train, y_train), (x_test, y_test), threshold=0.25)`.
    """
    if (kind := inputs.pop("kind", "table")) != "table":
        people: dict[str, Any] = {"patient": patient, "groups": groups}
        network = prepare_network(
            model, train, test, kind=kind, label=label, positive=positive, threshold=threshold, **people, **inputs
        )
        return run(network, profile, replace=replace, accept=accept)
    if model is None:
        if train is not None or drop:
            raise InputError("a log is audited without training rows or columns to drop; give it as test=")
        given: dict[str, Any] = {"risk": None, "label": label, "threshold": threshold, **inputs}
        return run(
            prepare_log(test, positive=positive, patient=patient, groups=groups, **given), profile, accept=accept
        )
    subject = prepare(
        model,
        train,
        test,
        label=label,
        positive=positive,
        drop=drop,
        threshold=threshold,
        patient=patient,
        groups=groups,
        **inputs,
    )
    return run(subject, profile, replace=replace, accept=accept)
