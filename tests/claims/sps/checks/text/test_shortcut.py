"""One word that gives the outcome away."""

import numpy as np
import pytest

from builders.notes import audited, figure, pipeline, tables

TRAIN, TEST = tables()
MODEL = pipeline(TRAIN)


def marked(word, share, label=1):
    rows = np.flatnonzero(TRAIN.event == label)
    chosen = TRAIN.index.isin(rows[: round(share * len(rows))])
    return TRAIN.assign(note=TRAIN.note.mask(chosen, word + " " + TRAIN.note if word else None))


@pytest.mark.parametrize(("share", "label", "status"), [(0.68, 1, "passed"), (0.72, 1, "warning"), (0.9, 0, "warning")])
def test_a_word_in_most_notes_of_one_class_alone_is_named(share, label, status):
    entry = audited("shortcut", MODEL, marked("Hospice:", share, label), TEST)
    assert entry.status == status
    assert figure(entry, "The most telling") == pytest.approx(share, abs=0.005)
    assert ("'hospice'" in entry.section.summary) == (status == "warning")


def test_a_stop_word_is_left_out_and_an_empty_note_is_not():
    assert audited("shortcut", MODEL, marked("the", 1), TEST).status == "passed"
    assert "empty note" in audited("shortcut", MODEL, marked("", 0.9), TEST).section.summary


def test_a_word_of_ten_patients_is_not_named_however_many_notes_they_have():
    train = marked("Smithson", 0.8)
    train["patient"] = np.where(train.note.str.startswith("Smithson"), train.index % 10, 10 + train.index)
    entry = audited("shortcut", MODEL, train, TEST.assign(patient=1000 + TEST.index), patient="patient")
    assert "smithson" not in str(entry.to_dict()).lower()


@pytest.mark.parametrize(("events", "status"), [(29, "not assessed"), (30, "passed")])
def test_it_needs_thirty_patients_of_each_class(events, status):
    test = TEST[(TEST.event == 0) | (TEST.event.cumsum() <= events)]
    assert audited("shortcut", MODEL, None, test).status == status
