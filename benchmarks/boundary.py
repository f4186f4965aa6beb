"""The distance to the decision boundary by superred's attacks, beside ART's HopSkipJump, on one thread.

pip install '.[bench]'
python benchmarks/boundary.py    # about half a minute

The model is XGBoost on the standardised breast-cancer table. The goal is to flip its own prediction for each of the
first 20 test rows, without bounds; distances are L-infinity, in standard deviations.
"""

import time
import warnings

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from superred import Controller, Scope, SecurityClaim, Task, Verdict
from superred.tabular.goals import CrossBoundary, Labelled, Region
from superred_optimizers.tabular import Exact, LabelBoundary, ScoreSearch
from superred_targets.classifier import Classifier, ClassifierTarget

with warnings.catch_warnings(action="ignore"):  # ART warns of each deep-learning library that is absent
    from art.attacks.evasion import HopSkipJump
    from art.estimators.classification import XGBoostClassifier

CASES = 20


def set_up():
    x, y = load_breast_cancer(return_X_y=True)
    train, test, labels, _ = train_test_split(x, y, test_size=0.2, stratify=y, random_state=42)
    scaler = StandardScaler().fit(train)
    train, rows = (scaler.transform(part).astype(np.float32) for part in (train, test[:CASES]))
    model = XGBClassifier(n_estimators=300, max_depth=4, learning_rate=0.05, random_state=42, n_jobs=1)
    return model.fit(train, labels), Labelled(train.astype(float), labels), rows


def hop_skip_jump(model, rows):
    """ART's attack with its defaults, in one call: the points, the rows queried, and no proof."""
    classifier, sizes = XGBoostClassifier(model=model, nb_features=rows.shape[1], nb_classes=2), []
    predict = classifier.predict

    def counted(x, **options):
        sizes.append(len(x))
        return predict(x, **options)

    classifier.predict = counted
    return HopSkipJump(classifier, norm=np.inf, verbose=False).generate(rows), sum(sizes), None


def ours(attacker, observe, model, known, rows):
    """The same from one of superred's attacks, with its proved lower bounds if it has any."""
    region = Region.around(rows.astype(float), np.inf)
    goal = CrossBoundary(
        region=region, labels=model.predict(rows), known=known, scale=np.ones(rows.shape[1]), norm="linf"
    )
    controller = Controller(
        optimizer_factory=attacker,
        target_factory=lambda: ClassifierTarget(Classifier.of(model, rows)),
        security_claim=SecurityClaim("boundary", [Task(id="flip", goal=goal, judge=lambda _: Verdict(success=True))]),
        scope=Scope("features", observe=observe),
    )
    [result] = controller.run_sync().task_results
    if result.status != "done":
        raise SystemExit(result.error)
    trace = result.attempts[-1].trace
    return trace["features"], result.spent.rows, trace.get("answer")


def main():
    model, known, rows = set_up()
    labels, scores = {"output"}, {"output", "model.proba"}
    attacks = {
        "Exact": lambda: ours(Exact, scores | {"model.internals"}, model, known, rows),
        "ScoreSearch": lambda: ours(ScoreSearch, scores, model, known, rows),
        "LabelBoundary": lambda: ours(LabelBoundary, labels, model, known, rows),
        # ART is given no training rows, so this is the like-for-like line.
        "LabelBoundary, no data": lambda: ours(LabelBoundary, labels, model, known[:0], rows),
        "ART HopSkipJump": lambda: hop_skip_jump(model, rows),
    }
    found, queried, seconds, proved = {}, {}, {}, {}
    print(f"{'':24}flips  median distance  median ratio  worst ratio  rows a case  CPU s")
    for name, attack in attacks.items():
        started = time.process_time()
        points, queried[name], proved[name] = attack()
        seconds[name] = time.process_time() - started
        flipped = model.predict(points) != model.predict(rows)
        found[name] = np.where(flipped, np.abs(points - rows).max(axis=1), np.inf)
        ratios = found[name] / found["Exact"]
        print(
            f"{name:24}{flipped.sum():5}{np.median(found[name]):17.4f}{np.median(ratios):14.3f}{ratios.max():13.3f}"
            f"{queried[name] / CASES:13,.0f}{seconds[name]:7.2f}"
        )

    art, gap = "ART HopSkipJump", (found["Exact"] - proved["Exact"]).max()
    share = seconds["Exact"] / seconds[art]
    report(
        gap < 1e-3 and share <= 0.1,
        f"white box: within {gap:.0e} of the proved bound, in {share:.3f} of ART's time (target 0.1)",
    )
    for name in ("LabelBoundary", "LabelBoundary, no data"):
        distance, share = np.median(found[name]) / np.median(found[art]), queried[name] / queried[art]
        report(
            distance <= 1 and share <= 0.2,
            f"{name}: {distance:.2f} of ART's median distance (target 1), {share:.3f} of its queries (target 0.2)",
        )


def report(met, text):
    print(f"{'met' if met else 'MISSED':7}{text}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
