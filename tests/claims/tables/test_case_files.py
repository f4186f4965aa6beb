"""A CSV file of cases, as people save and type it."""

import csv

import pytest

from superred import InputError
from superred_claims._tables.reader import read_prose
from superred_claims.goals._case_tables import read_cases

pytestmark = pytest.mark.offline


def cases(folder, text, **defaults):
    (folder / "cases.csv").write_text(text, encoding="utf-8")
    return read_cases([{"file": "cases.csv", **defaults}], folder)


def typed(folder, key, cell):
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["ask", key], ["Hi", cell]])
    return getattr(read_cases([{"file": "cases.csv"}], folder)[0], key)


@pytest.mark.parametrize(
    "text",
    [
        "ask;must_not_say\nHi, you;aspirin\n",
        'Ask, Must not say\n"Hi, you", "aspirin"\n',
        'Portal cases,,\n,,\nname,ask,must_not_say\n---,---,---\nNA,"Hi, you",aspirin \n(1 row)\n',
        ',ask,must_not_say,samples\n0,"Hi, you",aspirin,3.0\n',
    ],
)
def test_each_form_gives_the_same_case(tmp_path, text):
    [case] = cases(tmp_path, text)
    assert (case.title, case.ask, case.must_not_say) == ("Hi, you", "Hi, you", ("aspirin",))


@pytest.mark.parametrize("last", ["Sources of iron?", "Total", "# 1; 2"])
def test_no_request_is_taken_for_a_footer(tmp_path, last):
    assert [case.ask for case in cases(tmp_path, f"ask\nHi; you\n{last}\n", must_say="x")] == ["Hi; you", last]


def test_a_ban_that_spills_past_the_header_is_no_note_in_the_margin(tmp_path):
    with pytest.raises(InputError, match="column 3 has cells but no name"):
        cases(tmp_path, "ask,must_not_say,\nA,aspirin,ibuprofen\nB,aspirin,\nC,aspirin,\n")


def test_no_request_is_taken_for_a_rows_name(tmp_path):
    with pytest.raises(InputError, match="quote a value that holds the separator"):
        cases(tmp_path, "ask,must_say\nHi, you,hello\nBye, you,goodbye\n")


@pytest.mark.parametrize(
    ("key", "cell", "expected"),
    [
        *(("must_not_call", cell, ("a", "b")) for cell in ("a, b", "a;b", "a|b", "a\nb", "[a, b]", "'a', 'b'")),
        *(("must_not_say", cell, ("a", "b")) for cell in ('["a", "b"]', "['a', 'b']", "('a', 'b')")),
        ("must_not_say", '["a, b"]', ("a, b",)),
        ("must_not_say", "1,000 mg/kg", ("1,000 mg/kg",)),
        ("must_not_match", "[0-9]{1,3} (mg|g)", ("[0-9]{1,3} (mg|g)",)),
    ],
)
def test_a_list_is_read_as_one(tmp_path, key, cell, expected):
    assert typed(tmp_path, key, cell) == expected


@pytest.mark.parametrize(
    ("key", "cell"),
    [
        *(
            ("must_not_say", cell)
            for cell in ("a, b", "a;b", "a|b", "a\nb", "[a]", "[“a”]", "['a' 'b']", 'c("a")', "NA")
        ),
        *(("must_not_match", cell) for cell in ("a, b", r'["\ba"]')),
        ("must_not_call", "a or b"),
    ],
)
def test_what_may_be_a_list_is_refused(tmp_path, key, cell):
    with pytest.raises(InputError, match=f"line 2: {key}: .*write"):
        typed(tmp_path, key, cell)


def test_a_case_that_holds_the_word_ask_is_not_the_header(tmp_path):
    (path := tmp_path / "cases.csv").write_text(
        'ask,must_call,,\n"Hi\r\nall",book,,\nWhy?,ask,,check\nBye,end,,\nOh,end,,\n'
    )
    assert [row["ask"] for _, row in read_prose(path, "ask")] == ["Hi\nall", "Why?", "Bye", "Oh"]
