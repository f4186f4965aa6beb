"""Signs that the audit asks a model in another way than its own system does, which only `--risk` can overrule."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations, product

import numpy as np
from attrs import evolve
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from superred import InputError
from superred.typing import Array
from superred_claims.sps._subjects.labels import key
from superred_claims.sps._subjects.table.coding import levels_in_use
from superred_claims.sps._subjects.table.probing import risks, with_column
from superred_targets.classifier import AnyOf, Classifier, needs

_MOST_ROWS, _ROWS_PER_SWAP = 3000, 600
_MOST_SWAPS = 500
_FOLDS, _FEWEST_OF_A_CLASS = 3, 20
_ROUNDING = 1e-6
_FAR_BETTER = 0.05  # in AUROC
_BEYOND_CHANCE = 3  # standard errors
_CONFIRM = "confirm its risks with --risk, which names a column of the test or reference table"


def check_reading(
    classifier: Classifier, rows: Array, labels: Array | None, notes: list[str], *, has_header: bool = True
) -> None:
    """Raise `InputError` if the model and these rows show that its own system may get other risks from it.

    Args:
        classifier: The model, as the audit would ask it.
        rows: The training rows (n, d), or else those at hand.
        labels: Their labels (n,), if they are known.
        notes: Gets a sentence on a sign that the rows do not bear out.
        has_header: Whether the rows came from a table with names, whose order need not be the model's.
    """
    if classifier.adapted.quota is not None:  # a service is asked as its system asks it
        return
    chosen = np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]
    _check_levels(classifier, rows)
    mean_label = np.nan if labels is None else np.mean(labels == classifier.event)
    rows, labels = rows[chosen], None if labels is None else labels[chosen]
    if labels is not None and np.bincount(labels, minlength=2).min() < _FEWEST_OF_A_CLASS:
        labels = None
    _check_trees(classifier, rows, labels, mean_label, notes)
    if labels is not None:
        _check_class_order(classifier, rows, labels)
        if has_header:
            _check_column_order(classifier, rows, labels)


def _check_levels(classifier: Classifier, rows: Array) -> None:
    """As many levels as the model knows, and none of them, are its levels in another spelling."""
    for name, (counts, known) in levels_in_use(classifier, rows).items():
        if len(counts) == len(known) > 1 and not known.intersection(counts):
            raise InputError(
                f"the model knows none of the {len(counts)} levels of column {name!r}, and as many others. Spell them "
                f"as in training, or {_CONFIRM}"
            )


def _check_trees(
    classifier: Classifier, rows: Array, labels: Array | None, mean_label: float, notes: list[str]
) -> None:
    doubts = classifier.adapted.doubts
    for doubt in doubts(classifier.table(rows)) if doubts else ():
        advice = (
            "Asked plainly, it may give risks that your system never does. Give a module:function that asks it as "
            f"your system does, or {_CONFIRM}"
        )
        misses = np.abs(np.subtract(doubt.mean_labels, mean_label))
        if not doubt.may_be_weights or (misses <= _ROUNDING).any():
            raise InputError(f"the model's trees show that it was trained on {doubt.cause}. {advice}")
        # Another share of events means class weights, or other patients, on whom a sound model leaves much too.
        chance = _BEYOND_CHANCE * np.sqrt(mean_label * (1 - mean_label) / len(rows))
        has_other_share = len(misses) > 0 and misses.min() > chance
        if labels is not None and not has_other_share and _leaves_much(classifier, rows, labels):
            raise InputError(
                f"the model fits these rows poorly, and its trees show that it was trained with weights or on "
                f"{doubt.cause}. {advice}"
            )
        notes.append(
            f"The model was trained with weights on its rows, or else on {doubt.cause}. The tables do not show "
            "which, so it was audited without such a score. --risk settles it."
        )


def _leaves_much(classifier: Classifier, rows: Array, labels: Array) -> bool:
    """Whether a few stumps on top of the model do far better than it, out of fold."""
    risk = classifier.risk(rows)
    to_beat = roc_auc_score(labels, risk) + _FAR_BETTER
    if to_beat >= 1:
        return False
    cells = np.column_stack([logit(risk.clip(_ROUNDING, 1 - _ROUNDING)), np.nan_to_num(rows)])
    stumps = HistGradientBoostingClassifier(max_depth=1, max_iter=30, learning_rate=0.3, random_state=0)
    with classifier.on_one_thread():
        better = cross_val_predict(stumps, cells, labels, cv=StratifiedKFold(_FOLDS), method="predict_proba")[:, 1]
    return bool(roc_auc_score(labels, better) > to_beat)


def _far_better(labels: Array, risk: Array, others: Iterable[Array]) -> int | None:
    """The position of the best of the `others`, each (n,), if it ranks the rows far better than `risk` does."""
    aurocs = [roc_auc_score(labels, each) for each in others]
    error = np.sqrt((1 / np.bincount(labels)).sum() / 12)  # of an AUROC without skill, which is the largest
    if not aurocs or max(aurocs) - roc_auc_score(labels, risk) < max(_FAR_BETTER, _BEYOND_CHANCE * error):
        return None
    return int(np.argmax(aurocs))


def _check_column_order(classifier: Classifier, rows: Array, labels: Array) -> None:
    """A model without names gets the table's order. If that is wrong, a swap helps both its ranks and its risks."""
    wants = classifier.adapted.needs
    pairs = np.array(list(combinations(np.flatnonzero(~classifier.columns.categorical), 2)))
    if wants.names is not None or wants.width is None or not 0 < len(pairs) <= _MOST_SWAPS:
        return
    if not _leaves_much(classifier, rows, labels):
        return
    few = np.concatenate([np.flatnonzero(labels == label)[: _ROWS_PER_SWAP // 2] for label in (0, 1)])
    weights = (np.bincount(labels) / np.bincount(labels[few]))[labels[few]]
    rows, labels, risk = rows[few], labels[few], classifier.risk(rows[few])
    swapped = risks(classifier, (with_column(rows, pair, rows[:, pair[::-1]]) for pair in pairs), risk)
    losses = np.array([log_loss(labels, each, sample_weight=weights) for each in swapped])
    helps = losses < log_loss(labels, risk, sample_weight=weights)
    best = _far_better(labels, risk, swapped[helps])
    if best is not None:
        first, second = (classifier.columns.names[index] for index in pairs[helps][best])
        raise InputError(
            f"the model knows no column names, and does far better with {first!r} and {second!r} in each other's "
            f"place. Put the table's columns in the order of training, or {_CONFIRM}"
        )


def _check_class_order(classifier: Classifier, rows: Array, labels: Array) -> None:
    """A model that does not name its classes is taken to give them in sorted order."""
    model = classifier.model
    if not isinstance(model, AnyOf) or set(model.classes) <= set(map(key, needs(model.model).classes or ())):
        return
    chosen = set(model.positions)
    orders = [tuple(chosen ^ set(swap)) for swap in product(chosen, set(range(model.count)) - chosen)]
    others = (evolve(classifier, model=evolve(model, positions=order)).risk(rows) for order in orders)
    if _far_better(labels, classifier.risk(rows), others) is not None:
        raise InputError(
            "the model does not name its classes, and they are not in sorted order: another of its outputs foretells "
            f"the event far better. Write the labels as the numbers that it learned, from 0, or {_CONFIRM}"
        )
