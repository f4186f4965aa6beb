"""Each format of table gives the audit of the same rows in a CSV file."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import skops.io
from openpyxl import load_workbook
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import clinical
from clinical import BRIEFLY, invented
from superred import InputError
from superred_claims import sps

TABLE = invented(240).round(2)
WARDS = {1: "medical", 2: "surgical", 3: "icu"}
CODED = TABLE.assign(ward=TABLE.ward.map({name: code for code, name in WARDS.items()}))
LABELS = {"ward": WARDS, "smoker": {0: "never", 1: "ever"}, "died": {0: "Alive", 1: "Dead"}, "pulse": {50: "or less"}}


def spss(path, **options):
    missing = {"albumin": [-9.0, {"lo": 90, "hi": 99}]}
    table = CODED.assign(albumin=CODED.albumin.fillna(pd.Series(np.where(CODED.smoker, -9, 98))))
    pyreadstat.write_sav(table, path, variable_value_labels=LABELS, missing_ranges=missing, **options)


def stata(path):
    table = CODED.assign(albumin=CODED.albumin.astype(object).where(CODED.albumin.notna(), "a"))
    pyreadstat.write_dta(table, path, variable_value_labels=LABELS, missing_user_values={"albumin": ["a"]})


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/ward.csv", TABLE.to_csv(index=False))
        archive.writestr("__MACOSX/export/._ward.csv", b"\0\5")


def workbook(path, notes=(), **sheets):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for name, table in (sheets or {"data": TABLE}).items():
            table.to_excel(book, sheet_name=name, index=False, startcol=1, startrow=1)
        for cell in notes:
            book.sheets["data"][cell] = "sample repeated"


WRITERS = {
    "sav": spss,
    "zsav": lambda path: spss(path, compress=True),
    "por": lambda path: pyreadstat.write_por(TABLE, path),
    "dta": stata,
    "old.dta": lambda path: CODED.astype({"lactate": "float32"}).to_stata(path, write_index=False, value_labels=LABELS),
    "xpt": lambda path: pyreadstat.write_xport(TABLE, path),
    "zip": zipped,
    "bz2": lambda path: path.write_bytes(bz2.compress(TABLE.to_csv(index=False).encode())),
    "xz": lambda path: path.write_bytes(lzma.compress(TABLE.to_csv(index=False).encode())),
    "xlsx": lambda path: workbook(path, notes=["A9", "H12", "K3", "H200", "I260", "J1"]),
}


def fitted(folder, table):
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    model = make_pipeline(encode, HistGradientBoostingClassifier(max_iter=5))
    skops.io.dump(model.fit(table.drop(columns="died"), table.died), folder / "model.skops")
    return folder / "model.skops", model.predict_proba(table.drop(columns="died"))[:, 1]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("model"), TABLE)


def subject(model, *flags):
    return clinical.subject_from(model, "--label", "died", *flags)


def function(folder, body):
    (folder / f"{folder.name}.py").write_text(f"def risk(t):\n    return {body}\n")
    return f"{folder}/{folder.name}.py:risk"


@pytest.mark.parametrize("form", WRITERS)
def test_each_format_gives_the_librarys_risks(tmp_path, model, form):
    WRITERS[form](path := tmp_path / f"ward.{form}")
    found = subject(model[0], "--test", path)
    assert found.risk == pytest.approx(model[1], abs=1e-9)
    assert found.test.labels.tolist() == TABLE.died.tolist()
    assert found.test.rows[:, :4] == pytest.approx(TABLE.iloc[:, :4].to_numpy(), abs=1e-12, nan_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize("form", WRITERS)
def test_each_format_gives_the_audit_of_the_csv_file(tmp_path, superred, model, form):
    def audit(path):
        superred("audit", model[0], "--test", path, "--label", "died", "--json", tmp_path / "r.json", *BRIEFLY)
        report = json.loads((tmp_path / "r.json").read_text())
        (tmp_path / "r.json").unlink()
        return {
            name: report[name] for name in ("sps_range", "verdict", "findings", "figures", "evasion", "calibration")
        }

    TABLE.to_csv(tmp_path / "ward.csv", index=False)
    WRITERS[form](path := tmp_path / f"ward.{form}")
    assert audit(path) == audit(tmp_path / "ward.csv")


def test_a_model_that_learned_the_codes_gets_the_codes(tmp_path):
    path, risks = fitted(tmp_path, CODED)
    spss(tmp_path / "ward.sav")
    found = subject(path, "--test", tmp_path / "ward.sav", "--positive", "dead")
    assert (found.risk.tolist(), found.event) == (pytest.approx(risks), "Dead")


def test_a_function_gets_labels_and_a_note_unless_it_asks_for_codes(tmp_path):
    spss(path := tmp_path / "ward.sav")
    source = function(tmp_path, "0.1 + 0.5 * (t.ward == 'icu') + 0.2 * (t.smoker == 1) + t.pulse / 1000")
    found = subject(source, "--test", path, "--codes", "smoker")
    assert found.risk == pytest.approx(0.1 + 0.5 * (TABLE.ward == "icu") + 0.2 * TABLE.smoker + TABLE.pulse / 1000)
    assert any(note.startswith("In column 'ward', the value labels") for note in found.notes)


def test_sheets_by_name(tmp_path, model):
    workbook(path := tmp_path / "ward.xlsx", early=TABLE[:100], late=TABLE[100:])
    assert len(subject(model[0], "--test", path, "--sheet", "Late").test) == 140
    both = subject(model[0], "--train", path, "--test", path, "--sheet", "test=early", "--sheet", "train=late")
    assert (len(both.train), len(both.test)) == (140, 100)
    for flags, cause in (
        ([], "with --sheet"),
        (["--sheet", "x"], "no sheet 'x'"),
        (["--sheet=a", "--sheet=b"], "two sheets"),
    ):
        with pytest.raises(InputError, match=cause):
            subject(model[0], "--test", path, *flags)


def test_a_totals_row_that_is_named_in_the_margin_is_no_record(tmp_path):
    workbook(path := tmp_path / "ward.xlsx")
    book = load_workbook(path)
    book.active.append(["Total", 480, 22800, 700, 120, None, 90])
    book.save(path)
    assert_frame_equal(sps.read_table(path), TABLE)


@pytest.mark.parametrize("word", ["None", "NA", "N/A", "null"])
def test_a_word_among_words_is_a_level_and_that_is_said(tmp_path, word):
    TABLE.replace("icu", word).to_csv(path := tmp_path / "ward.csv", index=False)
    source = function(tmp_path, f"0.1 + 0.5 * (t.ward == {word!r}) + 0.2 * t.ward.isna()")
    found = subject(source, "--test", path)
    assert found.risk == pytest.approx(0.1 + 0.5 * (TABLE.ward == "icu"))
    assert any(f"--missing {word}" in note for note in found.notes)
    assert subject(source, "--test", path, "--missing", word).risk == pytest.approx(0.1 + 0.2 * (TABLE.ward == "icu"))


def test_a_file_that_writes_its_gaps_as_na_has_no_such_level(tmp_path):
    TABLE.replace("icu", np.nan).to_csv(path := tmp_path / "ward.csv", index=False, na_rep="NA")
    assert_frame_equal(sps.read_table(path), pd.read_csv(path))


def test_a_missing_outcome_is_no_class(tmp_path, model):
    TABLE.assign(died=["yes", "no", "NA"] * 80).to_csv(path := tmp_path / "ward.csv", index=False)
    with pytest.raises(InputError, match="blank in 80"):
        subject(model[0], "--test", path, "--positive", "yes")


@pytest.mark.parametrize("grades", [["1", "2", "?"], ["01", "02", "03"], ["1", "2", "None"]])
def test_levels_that_look_like_numbers_are_named_and_can_be_kept(tmp_path, grades):
    TABLE.assign(grade=grades * 80).to_csv(path := tmp_path / "ward.csv", index=False)
    source = function(tmp_path, "t.grade.str.len() / 10")
    with pytest.raises(InputError, match=r"In column 'grade'.*--levels"):
        subject(source, "--test", path)
    found = subject(source, "--test", path, "--levels", "grade=" + ",".join(grades))
    assert found.risk == pytest.approx([len(grade) / 10 for grade in grades * 80])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"X\n\0\0\0\3\0\4\3\1"), "R data file"),
        (lzma.compress(b"RDX3\nX\n\0\0\0\3\0\4\3\1"), "R data file"),
        (b"$FL2" + bytes(200), "as an SPSS file"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(400), "as a SAS file"),
    ],
    ids=["rds", "rdata", "spss", "sas"],
)
def test_what_cannot_be_read_is_named(tmp_path, content, cause):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        sps.read_table(tmp_path / "table")


def test_a_zip_of_two_tables_names_them(tmp_path):
    zipped(path := tmp_path / "ward.zip")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", "a,b\n1,2\n")
    with pytest.raises(InputError, match=r"holds 2 files.*other\.csv"):
        sps.read_table(path)


def test_a_compressed_spss_file_is_measured_before_it_is_read(tmp_path, monkeypatch):
    pyreadstat.write_sav(pd.DataFrame(np.zeros((13_000, 10))).add_prefix("x"), tmp_path / "t.zsav", compress=True)
    monkeypatch.setenv("SUPERRED_MAX_INPUT_MB", "1")
    with pytest.raises(InputError, match="over the limit"):
        sps.read_table(tmp_path / "t.zsav")
