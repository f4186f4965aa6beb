"""Where a model stops reading."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from builders.notes import audited, figure, notes, pipeline, tables

TRAIN, SHORT = tables()
TEST = pd.concat([SHORT[:150], notes(50, 2, words=200)])
MODEL = pipeline(TRAIN)


@pytest.mark.parametrize(
    ("read", "said"),
    [
        (lambda note: note[:400], "the first"),
        (lambda note: note[-400:], "the last"),
        (lambda note: note if len(note) < 400 else f"{note[:200]} {note[-200:]}", "words and the last"),
    ],
)
def test_the_reach_is_found_by_asking(read, said):
    entry = audited("truncation", lambda texts: MODEL.predict_proba(list(map(read, texts))), TRAIN, TEST)
    assert said in entry.section.summary
    assert figure(entry, "Characters that it reads") == pytest.approx(400, abs=25)
    assert figure(entry, "Test notes that are longer") == 0.25


@pytest.mark.parametrize("last", [MultinomialNB(), XGBClassifier(n_estimators=20, max_depth=2)])
def test_a_model_that_saturates_or_steps_is_not_said_to_stop(last):
    model = make_pipeline(CountVectorizer(), last).fit(TRAIN.note, TRAIN.event)
    assert "only" not in audited("truncation", model, TRAIN, TEST).section.summary


def test_a_model_that_nothing_moves_is_not_said_to_read_everything():
    assert audited("truncation", lambda texts: np.full(len(texts), 0.3), TRAIN, TEST).status == "not assessed"
