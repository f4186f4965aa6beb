import gzip
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pandas.testing import assert_frame_equal

from superred import InputError
from superred_claims._tables.cells import fold
from superred_claims._tables.reader import read_table

pytestmark = pytest.mark.filterwarnings("ignore:The 'float_precision' argument")

CLEAN = "age,crea,sex,smoker,died\n61,1.25,male,True,0\n47,,female,False,1\n80,0.7,,True,1\n"
HEADER, *ROWS = CLEAN.splitlines()
EXPECTED = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def lines(*rows):
    return "\n".join(rows) + "\n"


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


GRID = [list(EXPECTED), *EXPECTED.astype(object).where(EXPECTED.notna(), None).to_numpy().tolist()]
FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": lines("", HEADER, ROWS[0], "  ", ",,,,", *ROWS[1:], ",,", ""),
    "rule": lines(HEADER, "-,-,---,-,-", *ROWS),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator in rows": lines(HEADER, *(row + ",," for row in ROWS)),
    "trailing separator in header": lines(HEADER + ",", *ROWS),
    "titles": lines("Cohort 2024,,,,", "Outcome:,died", "", CLEAN),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",male", ', "male"'),
    "totals": lines(CLEAN, "Total,1.95,,,2", "Mean,0.98,,,0.67"),
    "notes": lines(CLEAN, "(3 rows)", "Source: registry,,,,"),
    "row names": lines(HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS, 1))),
    "text row names": lines(HEADER, *(f"p{i},{row}" for i, row in enumerate(ROWS))),
    "shuffled index": EXPECTED.set_axis([7, 0, 3]).to_csv(),
    "xlsx": workbook(data=GRID),
    "xlsx with a title and a margin": workbook(data=[["Cohort"], [], *([None, *row] for row in GRID)]),
    **{f"gap {gap}": CLEAN.replace("47,", f"47,{gap}") for gap in ["NA", "n/a", "?", ".", "-", " Null "]},
}


@pytest.mark.parametrize("label", [None, " DIED "])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_frame(read, form, label):
    assert_frame_equal(read(FORMS[form], label=label), EXPECTED, check_index_type=True)


@pytest.mark.parametrize("name", ["support2.csv.gz", "heart_failure_clinical_records_dataset.csv"])
def test_real_tables_match_pandas(shared, name):
    path = shared(f"clinical/{name}")
    expected = pd.read_csv(path, float_precision="round_trip").reset_index(drop=True)
    assert_frame_equal(read_table(path), expected, check_exact=True)


CELLS = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.booleans(),
    st.sampled_from([True, False, None]),
    st.sampled_from(["a", "b, c", 'say "x"', "two\nlines", "é", "-", "?", "nan", "#N/A", None]),
]


@given(columns=st.lists(st.one_of(st.lists(cell, min_size=4, max_size=4) for cell in CELLS), min_size=1, max_size=4))
def test_a_clean_file_matches_pandas(tmp_path_factory, columns):
    path = tmp_path_factory.mktemp("clean") / "table.csv"
    pd.DataFrame({f"c{i}": column for i, column in enumerate(columns)} | {"y": [0, 1, 0, 1]}).to_csv(path, index=False)
    assert_frame_equal(read_table(path), pd.read_csv(path, float_precision="round_trip"), check_exact=True)


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ('x,y\n"265,000",1.5\n900,2\n', [265000, 900]),
        ('x,y\n"1,234.5",1\n9,2\n', [1234.5, 9]),
        ("x;y\n265.000;1,5\n900;2\n", [265000, 900]),
        ('x,y\n265.000,"1,5"\n900,2\n', [265000, 900]),
        (workbook(data=[["x", "y"], ["7.861", "1,5"], [582, 2]]), [7861, 582]),
        (workbook(data=[["x", "y"], [1.015, 1], [1, 2]]), [1.015, 1]),
        ("x;y\n1.015;1.5\n1.020;2\n", [1.015, 1.02]),
        ("x;y\n1,015;1,5\n1,020;2\n", [1.015, 1.02]),
        ("x;y\n1.234,5;1\n−0,125;2\n", [1234.5, -0.125]),
        ("x;y\n265\u00a0000;1\n1'200;2\n", [265000, 1200]),
        ("x,y\n1.015,1\n1.020,2\n", [1.015, 1.02]),
        ("x\ty\n1.015\t1\n1.020\t2\n", [1.015, 1.02]),
        ("x,y\n+1,1\n007,2\n", [1, 7]),
        ("x,y\n0x10,1\n0x11,2\n", ["0x10", "0x11"]),
        ("x,y\ntotal,1\npartial,0\ntotal,1\n", ["total", "partial", "total"]),
    ],
    ids=lambda value: "xlsx" if isinstance(value, bytes) else None,
)
def test_values(read, content, values):
    assert read(content)["x"].tolist() == values


REFUSED = {
    "empty": ("", "is empty"),
    "blank": ("\n , \n", "is empty"),
    "header only": (HEADER, "no rows"),
    "no header": ("61,1.2,0\n47,0.9,1\n", "line 1 holds numbers"),
    "spaces": ("a b\n1 2\n", "only one column"),
    "short row": (lines(HEADER, ROWS[0], "", "47,1", ROWS[2]), "line 4 has 2 fields where 5"),
    "long row": (lines(HEADER, ROWS[0] + ",9", *ROWS[1:]), "line 2 has 6 fields where 5"),
    "cut short": (CLEAN[:-6], "line 4 has 4 fields"),
    "line after a break": ('a,b\n"x\ny",1\nz\n', "line 4 has 1 fields"),
    "open quote": ('a,b\n1,"x\n2,y\n', "line 2 has a stray or unclosed quote"),
    "name missing": ("a,b\n1.5,2,3\n2.5,2,3\n", "2 names but the rows have 3"),
    "row names or a trailing separator": ("a,b\n1,5,\n2,6,\n", "could be 'a' or unnamed row numbers"),
    "row names saved by a spreadsheet": ("a,b,\n1,5,0\n2,6,1\n", "could be 'a' or unnamed row numbers"),
    "duplicate": ("age,Age \n1,2\n", "columns 1 and 2 have the same name"),
    "minus last": ("be,died\n0.5,1\n1.5-,0\n2.5-,0\n", "is text among numbers"),
    "minus as brackets": ("be,died\n0.5,1\n(1.5),0\n(2.5),0\n", "is text among numbers"),
    "stray": (CLEAN.replace("0.7", "<0.1"), "line 4, column 'crea': '<0.1' is text among numbers"),
    "mostly censored": ("x,y\n<0.1,0\n<0.1,0\n0.4,1\n", "line 2, column 'x': '<0.1'"),
    "repeated header": (CLEAN + CLEAN, "line 5, column 'age': 'age'"),
    "point in doubt": ("x;y\n900;0\n1.234;1\n", "line 3, column 'x': '1.234' could have decimals or thousands"),
    "comma in doubt": ('x,y\n"1,234",0\n', "'1,234' could have decimals or thousands"),
    "mixed marks": ("x;y\n1,5;0\n2.5;1\n3,5;1\n", "line 3, column 'x': '2.5' has another decimal mark"),
    "totals under text": ("id,y\np1,1\np2,0\nTotal,1\n", "line 4 starts with 'total'"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "not text in UTF-8, UTF-16 or Windows-1252"),
    "shift-jis": ("x,y\n東京、大阪,1\n".encode("shift-jis"), "save it as UTF-8"),
    "cut gzip": (FORMS["gzip"][:-12], "cannot be read"),
    "cut xlsx": (FORMS["xlsx"][:-200], "cannot be read"),
    "cut parquet": (EXPECTED.to_parquet()[:-20], "cannot be read"),
    "empty parquet": (EXPECTED[:0].to_parquet(), "no rows"),
    "parquet stray": (pd.DataFrame({"x": ["1", "2", "<1"]}).to_parquet(), "row 3, column 'x': '<1'"),
    "empty xlsx": (workbook(), "is empty"),
    "two sheets": (workbook(train=GRID, test=GRID), "['train', 'test']"),
    "xlsx stray": (
        workbook(data=[[], ["x", "y"], [1, 0], ["high", 1], [3, 1]]),
        "row 4, column 'x': a text of 4 characters",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_file_and_the_cause_in_one_line(read, case):
    content, cause = REFUSED[case]
    with pytest.raises(InputError, match=r"^[^\n]*table\.csv: [^\n]*\Z") as error:
        read(content, label="died")
    assert cause in str(error.value)


def test_a_folder_or_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="folder"):
        read_table(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "absent.csv")


def test_the_label_finds_the_header_and_the_sheet(read):
    assert_frame_equal(read(lines("who,lab,who,habit,outcome", CLEAN), label="died"), EXPECTED)
    book = workbook(key=[["name", "meaning"], ["died", "in hospital"]], costs=[["a", "b"], [1, 2]], data=GRID)
    assert_frame_equal(read(book, label="died"), EXPECTED)


def test_a_value_that_spells_the_label_is_not_the_header(read):
    assert read("age,outcome\n61,alive\n47,died\n80,alive\n", label="died").shape == (3, 2)
    assert read("sex,died\nmale,alive\nfemale,died\nmale,alive\n", label="died").shape == (3, 2)


def test_an_unnamed_column_that_is_no_index_stays(read):
    assert list(read(",y\n1.5,0\n2.5,1\n")) == ["Unnamed: 0", "y"]
    assert list(read(",y\n1,0\n1,1\n")) == ["Unnamed: 0", "y"]


def test_text_columns_keep_their_levels(read):
    frame = read(
        "Code,pain,grade,n\n01,None,a,1\n2, MILD ,A,2\nV3,NA,ab,1\n,other,Ab ,2\n",
        text={" code": [], "pain": ["None", "mild", np.nan], "grade": ["a", "A", "AB", "Ab"], "n": [1, 2]},
    )
    assert frame.fillna("gap").to_dict("list") == {
        "Code": ["01", "2", "V3", "gap"],
        "pain": ["None", "mild", "gap", "other"],
        "grade": ["a", "A", "ab", "Ab"],
        "n": [1, 2, 1, 2],
    }


def test_a_padded_level_that_the_model_knows_survives(read):
    assert read("y,x\n0, a\n1,a\n1,b\n", text={"x": [" a", "a", " b"]})["x"].tolist() == [" a", "a", " b"]


def test_parquet_keeps_types_and_a_named_index(read):
    frame = EXPECTED.assign(sex=pd.Categorical(["m", "f", None], ["m", "f"]), pain=["None", "NA", "mild"])
    assert_frame_equal(read(frame.set_index("age").to_parquet(), text={"sex": ["f", "m"], "pain": []}), frame)
    assert_frame_equal(read(frame.set_axis([9, 2, 4]).to_parquet()), frame, check_index_type=True)


def test_parquet_levels_decimals_and_numbers_stored_as_text(read):
    frame = pd.DataFrame({"sex": ["M ", None], "stage": [1.0, None], "dose": [Decimal("1.5"), None], "n": ["1", "2"]})
    found = read(frame.to_parquet(), text={"sex": ["m"], "stage": ["1"]})
    assert found.iloc[0].tolist() == ["m", "1", 1.5, 1]
    assert found.iloc[1].isna().tolist() == [True, True, True, False]
    assert found["dose"].dtype == float


def test_fold():
    assert fold(" Death\u00a0 EVENT ") == "death event"
    assert fold("Cafe\u0301") == fold("CAFÉ")
    assert fold(True) == "true"
