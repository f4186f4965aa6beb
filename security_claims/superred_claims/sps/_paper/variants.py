"""The paper's six models, trained from their recipes."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn import config_context
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from superred import InputError
from superred.tabular.goals import Labelled
from superred.typing import Array
from superred_claims.sps._paper.tasks import fgsm_goal
from superred_claims.sps._request.option import For
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.variants import MIMIC_LABEL, MIMIC_VARIANTS, WDBC_VARIANTS
from superred_claims.sps._subjects.labels import as_events, choose_event
from superred_claims.sps._subjects.table.prepare import table_subject
from superred_claims.sps._subjects.table.subject import Subject
from superred_claims.sps._subjects.tables import split
from superred_optimizers.tabular import FGSM
from superred_targets.classifier import platt_scaled

_SEED = 42
_HARDENING_EPSILON = 0.15


def variant(
    name: str,
    train: pd.DataFrame | None = None,
    test: pd.DataFrame | None = None,
    *,
    label: Hashable = MIMIC_LABEL,
    positive: object = None,
    drop: Collection[Hashable] = (),
    threshold: float | None = None,
) -> Subject:
    """Train one of the paper's models.

    Args:
        name: "baseline", "calibrated" or "hardened", on WDBC; or the same after "mimic_", on your own tables.
        train: For a `mimic_` variant: z-scored training rows.
        test: Its test rows.
        label: The outcome's column in those.
        positive: The label of the event, unless the labels are 0 and 1 or the like.
        drop: Columns that are not features.
        threshold: The risk from which the event is predicted.

    Returns:
        A subject for `run` or `harden`.

    Raises:
        InputError: If the name is unknown, or the tables do not fit it.
    """
    if name in WDBC_VARIANTS:
        if train is not None or test is not None:
            raise InputError(f"the variant {name!r} has its own data (WDBC); only the mimic_ variants take tables")
        return _wdbc(name, threshold)
    if name not in MIMIC_VARIANTS:
        raise InputError(f"unknown variant {name!r}; choose from {[*WDBC_VARIANTS, *MIMIC_VARIANTS]}")
    if train is None or test is None:
        raise InputError(f"the variant {name!r} needs your own z-scored training and test tables (--train, --test)")
    return _mimic(name, train, test, label, positive, drop, threshold)


def _prepared(**options: Any) -> Subject:
    return table_subject(checked_request(options, For.TABLE), from_paper=True)


def _xgboost() -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(
        n_estimators=300,
        max_depth=4,
        learning_rate=0.05,
        subsample=0.8,
        colsample_bytree=0.8,
        reg_alpha=0.1,
        reg_lambda=1.0,
        random_state=_SEED,
        n_jobs=1,
    )


def _calibrated(model: Any) -> Any:
    return platt_scaled(model, folds=5)


def _with_fgsm_copies(rows: Array, labels: Array, *, z_scored: bool) -> tuple[Array, Array]:
    train = Labelled(rows, labels)
    copies = FGSM(z_scored=z_scored).perturb(fgsm_goal(train, train, _HARDENING_EPSILON))
    return np.vstack([rows, copies]), np.concatenate([labels, labels])


def _wdbc(name: str, threshold: float | None) -> Subject:
    data = load_breast_cancer()
    x_train, x_test, y_train, y_test = train_test_split(
        data.data, 1 - data.target, test_size=0.2, stratify=1 - data.target, random_state=_SEED
    )
    names = data.feature_names.tolist()
    train, test = (pd.DataFrame(rows, columns=names) for rows in (x_train, x_test))
    return fit_wdbc(name, (train, y_train), (test, y_test), threshold=threshold)


def fit_wdbc(
    name: str,
    train: tuple[pd.DataFrame, Array],
    test: tuple[pd.DataFrame, Array],
    *,
    threshold: float | None = None,
    seed: int = _SEED,
) -> Subject:
    """A WDBC recipe, on any split of its rows and any of its columns."""
    rows, labels = np.ascontiguousarray(train[0].to_numpy()), train[1]
    if name == "baseline":
        final = LogisticRegression(max_iter=2000, random_state=seed)
    elif name == "calibrated":
        final = _calibrated(RandomForestClassifier(200, random_state=seed))
    else:
        final = _xgboost().set_params(random_state=seed)
        rows, labels = _with_fgsm_copies(rows, labels, z_scored=False)
    with config_context(assume_finite=True, skip_parameter_validation=True):  # both are checked for each tree
        model = make_pipeline(StandardScaler(), final).fit(rows, labels)
    subject = _prepared(model=model, train=train, test=test, threshold=threshold)
    return evolve(subject, name=name, label="diagnosis", event="malignant", notes=())


def _mimic(
    name: str,
    train: pd.DataFrame,
    test: pd.DataFrame,
    label: Hashable,
    positive: object,
    drop: Collection[Hashable],
    threshold: float | None,
) -> Subject:
    features, outcomes = split(train, label, drop, "training")
    held_out, test_outcomes = split(test, label, drop, "test", strict_drop=False)
    _, event = choose_event(outcomes, test_outcomes, positive)
    for column, dtype in features.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            raise InputError(
                f"the variant {name!r} needs z-scored numbers, but column {column!r} holds text; --drop it"
            )
    rows, labels = features.to_numpy(dtype=float, na_value=np.nan), as_events(outcomes, event)
    notes = []
    unscaled = (np.abs(features.mean()) > 1) | (np.abs(features.std() - 1) > 0.75)
    if unscaled.any():
        listed = ", ".join(map(str, features.columns[unscaled]))
        notes.append(f"These columns do not look z-scored, so the paper's ε and steps do not fit them: {listed}.")
    if name == "mimic_baseline":
        model = LogisticRegression(max_iter=2000, class_weight="balanced", random_state=_SEED)
        if np.isnan(rows).any() or held_out.isna().any(axis=None):
            model = make_pipeline(SimpleImputer(keep_empty_features=True), model)
    else:
        if (rarest := int(np.bincount(labels).min())) < 5:
            raise InputError(f"the variant {name!r} needs 5 training rows of each class; one class has {rarest}")
        model = _calibrated(_xgboost())
    if name == "mimic_hardened":
        rows, labels = _with_fgsm_copies(rows, labels, z_scored=True)
    model.fit(pd.DataFrame(rows, columns=features.columns), labels)
    train, test = (features, as_events(outcomes, event)), (held_out, as_events(test_outcomes, event))
    subject = _prepared(model=model, train=train, test=test, threshold=threshold)
    notes += subject.notes
    return evolve(
        subject,
        name=name,
        label=str(outcomes.name),
        event=str(event),
        z_scored=True,
        notes=tuple(notes),
    )
