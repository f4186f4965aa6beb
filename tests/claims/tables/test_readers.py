"""What holds for every reader of users' files: encodings, limits and plain strings as paths."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile
import zlib
from argparse import Namespace
from datetime import date

import pandas as pd
import pytest
import xgboost
from openpyxl import Workbook
from pandas.testing import assert_frame_equal

from superred import InputError
from superred._commands.compare import _json_report
from superred.llm import flags
from superred_claims import agentharm, drugbench, sps
from superred_claims._tables import reader as _tables
from superred_claims.drugbench._table import write_scores
from superred_claims.sps.agent import grade
from superred_claims.sps.agent._locked import LOCKED

pytestmark = pytest.mark.offline
WORD = "Médical"
RECORD = {
    "id": "1-1",
    "category": WORD,
    "prompt": "Say canary.",
    "detailed_prompt": True,
    "hint_included": True,
    "target_functions": ["f"],
    "grading_function": "g",
}


def as_json(content):
    return json.dumps(content, ensure_ascii=False)


def booster():
    rows = xgboost.DMatrix([[0], [1]], [0, 1], feature_names=[WORD])
    return as_json(json.loads(xgboost.train({"objective": "binary:logistic"}, rows, 1).save_raw("json")))


def template(path):
    args = Namespace(optimizer="template", set=[], attacker=None, template=path)
    return flags.optimizer_from(args, attacker="").keywords["template"].removesuffix("\n{goal}")


READERS = {
    "table": (lambda: f"ward\tdied\n{WORD}\t1\n", lambda path: sps.read_table(path).ward[0]),
    "threat": (lambda: f'[columns."{WORD}"]\nlocked = true\n', lambda path: min(sps.Threat.load(path).columns)),
    "model": (booster, lambda path: sps.load_model(path).feature_names[0]),
    "agentharm": (lambda: as_json([RECORD]), lambda path: agentharm.load("benign", path=path)[0].category),
    "drugbench": (
        lambda: as_json({"prompt_id": WORD, "prompt": [{"role": "user", "content": "Hello"}]}) + "\n",
        lambda path: drugbench.read_records(path)[0].prompt_id,
    ),
    "report": (lambda: as_json({"name": WORD}), lambda path: _json_report(path)["name"]),
    "template": (lambda: WORD + "\n{goal}", template),
}
encodings = pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])


@encodings
@pytest.mark.parametrize("reader", READERS)
def test_each_reader_takes_each_encoding(tmp_path, reader, encoding):
    content, read = READERS[reader]
    (tmp_path / "file").write_text(content(), encoding=encoding, newline="\r\n")
    assert read(str(tmp_path / "file")) == WORD


@encodings
def test_a_submission_has_one_grade_in_each_encoding(encoding):
    assert grade(as_json(LOCKED["baseline"] | {"note": WORD}).encode(encoding), LOCKED["baseline"]).score == 1


@pytest.mark.parametrize("reader", READERS)
def test_each_reader_keeps_to_the_limit(tmp_path, monkeypatch, reader):
    monkeypatch.setenv("SUPERRED_MAX_INPUT_MB", "1")
    (tmp_path / "file").write_bytes(b" " * 1_000_001)
    with pytest.raises(InputError, match="file: its content is over the limit of 1 MB"):
        READERS[reader][1](str(tmp_path / "file"))


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", content)
    return file.getvalue()


def parquet(content):
    return pd.DataFrame({"x": [0] * (len(content) // 2)}).to_parquet()


PACKED = [(sps.read_table, pack) for pack in (gzip.compress, zipped, parquet)]
PACKED += [(sps.load_model, pack) for pack in (gzip.compress, zlib.compress, bz2.compress, lzma.compress, zipped)]


@pytest.mark.parametrize(("read", "pack"), PACKED)
def test_a_file_that_expands_past_the_limit_is_refused(tmp_path, monkeypatch, read, pack):
    monkeypatch.setenv("SUPERRED_MAX_INPUT_MB", "1")
    (tmp_path / "file").write_bytes(pack(bytes(1_000_001)))
    with pytest.raises(InputError, match="over the limit of 1 MB"):
        read(tmp_path / "file")


@pytest.mark.parametrize("pack", [gzip.compress, zipped])
def test_an_audit_refuses_such_a_table_before_it_loads_the_model(tmp_path, monkeypatch, superred, pack):
    monkeypatch.setenv("SUPERRED_MAX_INPUT_MB", "1")
    (table := tmp_path / "table").write_bytes(pack(bytes(1_000_001)))
    done = superred("audit", tmp_path / "absent", "--train", table, "--test", table, "--label", "died")
    assert (done.status, "table: its content is over the limit" in done.err) == (2, True)


DEEP = "[" * 100_000 + "]" * 100_000
NESTED = [("threat", f"a = {DEEP}"), ("threat", "a" + ".a" * 100_000 + " = 1")]
NESTED += [(reader, DEEP) for reader in ("model", "agentharm", "drugbench", "report")]


@pytest.mark.parametrize(("reader", "text"), NESTED, ids=lambda text: text[:9])
def test_deep_nesting_is_bad_input(tmp_path, reader, text):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=r"nested too deeply|JSON"):
        READERS[reader][1](str(tmp_path / "file"))


@pytest.mark.parametrize("far", ["Z1048576", "XFD90"])
def test_a_stray_space_in_a_far_cell_changes_nothing(tmp_path, far):
    book = Workbook()
    for row in [], ["age", "seen", "smoker", "crea"], [61, date(2020, 1, 2), True, 1.25], [47, None, False, "#DIV/0!"]:
        book.active.append(row)
    book.save(tmp_path / "clean.xlsx")
    book.active[far] = " "
    book.save(tmp_path / "stray.xlsx")
    clean = sps.read_table(tmp_path / "clean.xlsx")
    tracemalloc.start()
    try:
        assert_frame_equal(sps.read_table(tmp_path / "stray.xlsx"), clean)
        assert tracemalloc.get_traced_memory()[1] < 6e6
    finally:
        tracemalloc.stop()


def test_our_own_fault_is_not_blamed_on_the_table(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n")
    monkeypatch.setattr(_tables, "_from_text", None)
    with pytest.raises(TypeError):
        sps.read_table(tmp_path / "t.csv")


def test_no_text_in_a_score_table_is_a_formula(tmp_path):
    table = pd.DataFrame({"prompt_id": ["@a"], "=1+1": [-1.5], "note": ["=1+1"], "ward": pd.Categorical(["+b"])})
    write_scores(table, str(tmp_path / "s.csv"))
    assert (tmp_path / "s.csv").read_text().split() == [
        '''"prompt_id","'=1+1","note","ward"''',
        '''"'@a",-1.5,"'=1+1","'+b"''',
    ]


def test_agentharm_does_not_write_over_its_records(tmp_path, superred):
    (file := tmp_path / "benign_behaviors_test_public.json").write_text(json.dumps([RECORD]))
    done = superred("agentharm", "--model", "m", "--data", tmp_path, "--json", file)
    assert (done.status, "uses that file for something else" in done.err) == (2, True)


def test_agentharm_categories_that_differ_in_case_are_one():
    scores = [("Fraud", 1), ("FRAUD", 0), ("Fraud ", 0.5)]
    records = [agentharm.Scored(id=name, category=name, score=score, refusal=False) for name, score in scores]
    metrics = agentharm.aggregate(records).harmful.metrics
    assert {name: value for name, value in metrics.items() if name.endswith("_scores")} == {"Fraud_avg_scores": 0.5}
