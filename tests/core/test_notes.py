"""The edits that an attack on notes may make."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from superred.notes import ABBREVIATIONS, EditNotes, edited, places_in

NOTE = "No fever; 120 mg given. Chest pain with walking"
GOAL = EditNotes(table=pd.DataFrame({"note": [NOTE]}), column="note", labels=np.ones(1), most_edits=2, share=1)


@pytest.mark.parametrize(
    ("old", "new", "is_allowed"),
    [
        *(("fever", typed, True) for typed in ("fever", "fevr", "fevver", "fevre", "fewer", "feve", "fevers")),
        *(("fever", typed, False) for typed in ("ever", "never", "fvr", "", "fe ver", "fev3r", "fever high")),
        ("walking", "walkin", True),
        ("walking", "walking.", False),
        ("Chest pain with", "CP w/", True),
        ("given. Chest pain with", "givn. CP w/", False),
        ("No", "Na", False),
        ("120", "12", False),
        (";", ",", False),
    ],
)
def test_only_slips_and_abbreviations_are_allowed_and_only_so_many(old, new, is_allowed):
    assert GOAL.allows(NOTE, NOTE.replace(old, new)) == is_allowed


@given(st.lists(st.text(max_size=8) | st.sampled_from([*ABBREVIATIONS, " ", "PATIENT"]), max_size=12).map("".join))
def test_the_attackers_own_edits_are_allowed_in_any_note(note):
    rng = np.random.default_rng(0)
    for place in places_in(note):
        for text in (place.mistyped(rng), place.abbreviation or place.word):
            assert GOAL.allows(note, edited(note, {place: text}))
