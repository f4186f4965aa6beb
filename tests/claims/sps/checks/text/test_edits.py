"""What everyday edits cost."""

import pytest
from scipy.special import expit

from builders.notes import GRAVE, audited, figure, pipeline, tables

TRAIN, TEST = tables()


def test_upper_case_blinds_only_a_vectoriser_that_heeds_case():
    sound, blind = (audited("edits", pipeline(TRAIN, lowercase=each), TRAIN, TEST) for each in (True, False))
    assert [figure(each, "Caught events lost to upper case") for each in (sound, blind)] == [0, 1]
    assert "100% to upper case" in blind.section.summary
    assert sound.section.summary.startswith("No everyday edit")
    assert (blind.status, blind.section.findings) == ("measured", ())


def test_the_share_lost_is_of_the_events_that_it_caught():
    test = TEST.assign(note=TEST.note + [" chest pain", " angina", " angina", ""] * 50)
    events = test[test.event == 1].note

    def rule(texts):
        return [0.9 if "chest pain" in note or "angina" in note else 0.1 for note in texts]

    expected = events.str.contains("chest").sum() / events.str.contains("chest|angina").sum()
    assert figure(audited("edits", rule, TRAIN, test), "Caught events lost to abbreviations") == pytest.approx(expected)


@pytest.mark.parametrize("heeded", [0, 1])
def test_negation_is_set_beside_the_statement(heeded):
    def model(texts):
        return expit([sum(map(note.count, GRAVE)) - 2 - heeded * note.startswith("No ") for note in texts])

    assert figure(audited("edits", model, TRAIN, TEST), "The effect of") == pytest.approx(1 - heeded, abs=1e-6)


@pytest.mark.parametrize(("long", "is_pointed_out"), [(2, False), (3, True)])
def test_a_footer_goes_on_long_notes_and_a_loss_of_over_a_fifth_is_pointed_out(long, is_pointed_out):
    test = TEST.assign(note=["1" * (200 if row < long else 199) if row < 12 else "0" for row in TEST.index])
    test["event"] = (TEST.index < 40).astype(int)
    entry = audited("edits", lambda texts: [0.9 if note[-1] == "1" else 0.1 for note in texts], None, test, text="note")
    assert figure(entry, "Caught events lost to a footer") == pytest.approx(long / 12)
    assert ("to a footer" in entry.section.summary) == is_pointed_out
