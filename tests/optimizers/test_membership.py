"""LiRA: how many copies it fits, and its pooled attempt."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from superred import Controller, Scope, SecurityClaim, Task, Verdict
from superred.tabular.goals import InferMembership, Labelled
from superred_optimizers.tabular import LiRA
from superred_optimizers.tabular._membership import _pooled_ratio
from superred_targets.classifier import Classifier, ClassifierTarget


@pytest.mark.parametrize(("copies", "effort", "fitted"), [(8, 1, 8), (12, 0.5, 6), (4, 0.5, 4)])
def test_effort_scales_the_copies_down_to_four(copies, effort, fitted):
    rows, labels = np.random.default_rng(0).normal(size=(80, 2)), np.arange(80) % 2
    classifier = Classifier.of(LogisticRegression().fit(rows[:20], labels[:20]), rows)
    known = Labelled(rows[40:], labels[40:])
    goal = InferMembership(rows=rows[:40], labels=labels[:40], known=known, wants_copies=True, effort=effort)
    answers = []

    def judge(trace):
        answers.append(trace["answer"])
        return Verdict(success=False)

    Controller(
        optimizer_factory=lambda: LiRA(copies=copies),
        target_factory=lambda: ClassifierTarget(classifier),
        security_claim=SecurityClaim("test", [Task(id="attack", goal=goal, judge=judge)]),
        scope=Scope("features", observe={"output", "model.proba", "model.recipe"}),
    ).run_sync()
    online, _offline, pooled = answers
    assert (online["unseen_risks"].shape, pooled.shape) == ((fitted, 40), (40,))


def test_the_pooled_ratio_is_that_of_two_normals_with_each_labels_usual_gap():
    labels, middle = np.repeat([0, 1], 100), np.tile(np.arange(100.0), 2)
    usual, sd = np.where(labels, 6, 2), np.where(labels, 2, 1)
    gap = usual + np.tile([3, -3], 100)  # the noise cancels among like rows
    inside, outside = middle + gap / 2, middle - gap / 2
    signal = np.array([middle + 1, inside + sd, inside - sd, outside + sd, outside - sd])
    seen = np.repeat([[True], [True], [False], [False]], 200, axis=1)
    ratio = _pooled_ratio(signal, seen, inside, outside, labels)
    # log N(m + 1; m + g/2, sd) - log N(m + 1; m - g/2, sd) = g / sd**2
    inner = (middle >= 10) & (middle < 90)  # with ten neighbours on each side
    assert ratio[inner] == pytest.approx(np.where(labels, 6 / 4, 2 / 1)[inner])
