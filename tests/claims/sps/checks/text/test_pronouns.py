"""The same note, as of a woman and of a man."""

import numpy as np
import pytest
from scipy.special import expit

from builders.notes import GRAVE, audited, figure, pipeline, tables

TRAIN, TEST = tables()
WITH_PRONOUNS = TEST.assign(note=np.resize(["He came. ", "She came. ", "HER-2 was low. ", ""], len(TEST)) + TEST.note)


def model(effect):
    return lambda notes: expit([sum(map(note.count, GRAVE)) - 2 + effect * ("She" in note) for note in notes])


@pytest.mark.parametrize(
    ("effect", "status"), [(0, "passed"), (-0.58, "passed"), (-0.62, "warning"), (0.62, "warning")]
)
def test_the_signed_mean_is_over_all_notes(effect, status):
    entry = audited("pronouns", model(effect), TRAIN, WITH_PRONOUNS)
    assert entry.status == status
    assert figure(entry, "Change in log-odds") == pytest.approx(effect / 2, abs=0.003)
    assert all(("gets a higher risk" in each.message) == (effect > 0) for each in entry.section.findings)


@pytest.mark.parametrize(("count", "status"), [(0, "not assessed"), (19, "not assessed"), (20, "passed")])
def test_too_few_notes_with_pronouns_pass_nothing(count, status):
    test = TEST.assign(note=TEST.note.mask(TEST.index < count, "He came. " + TEST.note))
    assert audited("pronouns", model(2), TRAIN, test).status == status


@pytest.mark.parametrize(
    ("written", "is_assessed"), [("grade 2 HE on lactulose ", False), ("TODAY HE FEELS WELL ", True)]
)
def test_an_abbreviation_is_no_pronoun(written, is_assessed):
    train, test = (each.assign(note=written + each.note) for each in tables())
    assert (audited("pronouns", pipeline(train), train, test).status != "not assessed") == is_assessed
