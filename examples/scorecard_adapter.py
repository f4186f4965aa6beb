"""A model adapter for a made-up library of logistic scorecards, which are saved as JSON.

Name this module in the `superred` entry point group of your package, and `superred audit` takes such files.
"""

import json

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from superred import hookimpl
from superred_targets.classifier.adapters import Adapted, ModelAdapter, Needs, linear_score, logistic


class Scorecard:
    """Stands for the library's own class. It follows none of scikit-learn's conventions but `fit`."""

    def __init__(self, points=None, base=0.0):
        self.points, self.base = points, base

    def risk(self, table):
        return expit(self.base + table[list(self.points)].to_numpy(float) @ list(self.points.values()))

    def fit(self, table, labels):
        fitted = LogisticRegression(max_iter=1000).fit(table, labels)
        self.points, self.base = dict(zip(table.columns, fitted.coef_[0], strict=True)), fitted.intercept_[0]


def load(file):
    if b'"scorecard"' not in file.content:
        return None
    return Scorecard(**json.loads(file.content)["scorecard"])


def wrap(model):
    if type(model) is not Scorecard:
        return None

    def internals(features, event):
        score = linear_score(np.array(list(model.points.values()), float), model.base, features)
        return [logistic(score, event)]

    return Adapted(
        name="Scorecard",
        probabilities=model.risk,
        needs=Needs(names=list(model.points), width=len(model.points)),
        internals=internals,
        unfitted=Scorecard,
    )


ADAPTER = ModelAdapter(load=load, wrap=wrap, formats="a scorecard's JSON")


@hookimpl
def superred_adapters():
    return {"scorecard": ADAPTER}


if __name__ == "__main__":
    adapted = wrap(Scorecard({"lactate": 0.8, "age": 0.03}, base=-4))
    print(f"{adapted.name} takes {adapted.needs.names}")
