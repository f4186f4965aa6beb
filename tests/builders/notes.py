"""Invented notes, whose made-up words carry the outcome, and quick audits of them."""

from itertools import product

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from superred_claims import sps
from superred_claims.sps._engine.plan import installed_checks, without_checks

WORDS = np.array(["".join(parts) for parts in product(["ka", "lo", "mi", "ru", "te", "zo", "ban", "dil"], repeat=3)])
GRAVE = WORDS[:12]


def notes(count, seed, words=25):
    """An event's note has more of the `GRAVE` words. None of them alone tells much."""
    rng = np.random.default_rng(seed)
    event = rng.random(count) < 0.4
    is_grave = rng.random((count, words)) < np.where(event, 0.15, 0.02)[:, None]
    chosen = np.where(is_grave, rng.choice(GRAVE, (count, words)), rng.choice(WORDS[12:], (count, words)))
    return pd.DataFrame({"note": [" ".join(row) for row in chosen], "event": event.astype(int)})


def tables():
    return notes(400, 0), notes(200, 1)


def pipeline(train, **settings):
    return make_pipeline(TfidfVectorizer(**settings), LogisticRegression(C=5)).fit(train.note.fillna(""), train.event)


def audited(check, model, train, test, threat=None, **options):
    """A report in which only this check ran, and its section."""
    profile = without_checks(evolve(sps.STRICT, resamples=100, refits=0), installed_checks().keys() - {check})
    report = sps.audit(model, train, test, label="event", profile=profile, threat=threat, **options)
    [entry] = [each for each in report.sections if each.name == check]
    return entry


def figure(entry, title):
    [value] = [each.value for each in entry.section.figures if each.title.startswith(title)]
    return value
