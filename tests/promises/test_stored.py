"""What users stored with a release opens, whole. tests/record_release.py wrote the fixtures."""

import gzip
import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from attrs import evolve

import stored
from superred import Verdict, regrade
from superred.store import Store, Unstored
from superred_claims import drugbench, sps
from superred_claims.sps import agent

RELEASE = Path(__file__).parents[1] / "fixtures" / "0.1.0"
AUDITS = ["strict_linear", "strict_trees", "published_linear", "published_trees"]
STORES = [*AUDITS, "agent_audit", "agentharm", "drugbench", "goals", "sweep", "unstored"]


def read(name):
    return json.loads((RELEASE / f"{name}.json").read_text(encoding="utf-8"))


@pytest.fixture
def unpack(tmp_path):
    def store(name):
        (tmp_path / f"{name}.db").write_bytes(gzip.decompress((RELEASE / f"{name}.db.gz").read_bytes()))
        return Store(tmp_path / f"{name}.db")

    return store


def leaves(value, path=""):
    """Each figure and word of a JSON value, by its path. Sentences are left out, since they may be reworded.

    So is the reliability curve, whose bins 0.1.0 chose badly for a rare outcome.
    """
    if path.endswith("/calibration/curve"):
        return {}
    if path.endswith("/findings"):  # a later version may find more
        value = {finding["id"]: finding for finding in value if isinstance(finding, dict)}
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {where: leaf for key, item in items for where, leaf in leaves(item, f"{path}/{key}").items()}
    return {} if path.endswith(("/message", "/caveat")) else {path: value}


def assert_keeps(now, released):
    now, released = leaves(now), leaves(released)
    close = {path: pytest.approx(leaf) if isinstance(leaf, float) else leaf for path, leaf in released.items()}
    assert {path: now.get(path, "absent") for path in released} == close


@pytest.mark.parametrize("name", STORES)
def test_a_store_loads_whole_and_gives_the_released_figures(unpack, name):
    store, expected = unpack(name), read(f"{name}.expected")
    assert [run.name for run in store.runs()] == list(expected)
    for run, released in expected.items():
        result = store.load(run)
        found = stored.census(result.task_results)
        assert "SimpleNamespace" not in found
        assert Counter(released["census"]) - found == {}
        assert_keeps(stored.figures(result), released["figures"])


def test_stores_aggregate_in_a_program_that_has_imported_no_claim(unpack):
    code = """if True:
        import json, sys
        from superred.store import Store
        results = [Store(path).load() for path in sys.argv[1:]]
        print(json.dumps([result.aggregate().to_dict() for result in results]))
    """
    names = ["strict_trees", "agent_audit", "agentharm", "drugbench"]
    printed = subprocess.check_output([sys.executable, "-c", code, *(unpack(name).path for name in names)])
    released = [run["figures"]["report"] for name in names for run in read(f"{name}.expected").values()]
    assert_keeps(json.loads(printed), released)


@pytest.mark.parametrize(
    ("old", "new", "record"),
    [
        ("superred.goals", "superred.tabular.goals", "Choice(columns=[1], options=[2])"),
        ("superred.internals", "superred.tabular.internals", "Internals(members=(), cut=0.5)"),
        ("superred.advice", "superred.llm.advice", "PlantAct(conversation=[], interactions={})"),
    ],
)
def test_a_record_stored_under_a_module_that_the_program_never_imports_keeps_its_class(old, new, record):
    code = f"""if True:
        import json, sys, functools, {new}
        from superred._store.values import Encoder, decode
        record = {new}.{record}
        text = json.dumps(Encoder(None)(record)).replace("{new}:", "{old}:")
        assert "{old}:" in text and "{old}" not in sys.modules
        assert type(json.loads(text, object_hook=functools.partial(decode, None))) is type(record)
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_unstored_value_still_refuses_to_be_judged(unpack):
    result = unpack("unstored").load()
    value = result.task_results[0].best.trace["output"]
    assert (type(value), value.type) == (Unstored, "_thread:lock")
    with pytest.raises(TypeError, match="was not stored"):
        bool(value)
    assert regrade(result, lambda trace: Verdict(success=trace["output"] == "open")).summary.unscored == 1


@pytest.mark.parametrize("name", sorted(set(STORES) - {"strict_linear", "published_linear"}))
def test_the_commands_show_report_export_and_compare_a_store(unpack, superred, tmp_path, name):
    store = unpack(name)
    task = store.load(1).task_results[0]
    assert task.id in superred("show", f"{store.path}:1").out
    for arguments in (
        ["show", f"{store.path}:1", task.id],
        ["report", store.path, "--html", tmp_path / "page.html"],
        ["export", store.path, tmp_path / "attempts.jsonl"],
        ["compare", store.path, shutil.copy(store.path, tmp_path / "copy.db"), "--fail-on-regression"],
    ):
        done = superred(*arguments)
        assert done.status == 0, done.err
    assert task.id in (tmp_path / "page.html").read_text(encoding="utf-8")
    attempts = sum(len(each.attempts) for run in store.runs() for each in store.load(run.number).task_results)
    assert len((tmp_path / "attempts.jsonl").read_bytes().splitlines()) == attempts


def test_a_stored_study_makes_its_own_page(unpack):
    assert "<svg" in drugbench.to_html(unpack("drugbench").load().aggregate())
    report = unpack("agent_audit").load().aggregate()
    assert report.runs[0].model in agent.to_html(report)


@pytest.mark.parametrize("name", ["strict_trees", "published_trees"])
def test_a_stored_audit_makes_its_page_with_the_subject_from_its_json(unpack, name):
    """This release's stores do not say which model was audited."""
    released = read(name)
    about = {key: released[key] for key in ("subject", "versions", "hashes")}
    page = sps.to_html(evolve(unpack(name).load().aggregate(), **about))
    assert f"{released['sps']:.2f}" in page
    assert released["verdict"] in page


@pytest.mark.parametrize("kind", ["strict", "published"])
@pytest.mark.parametrize("successor", ["json", "store"])
def test_released_audits_compare_as_they_did(unpack, superred, tmp_path, kind, successor):
    after = RELEASE / f"{kind}_trees.json" if successor == "json" else unpack(f"{kind}_trees").path
    done = superred("compare", RELEASE / f"{kind}_linear.json", after, "--json", tmp_path / "change.json")
    assert done.status == 0, done.err
    [change] = json.loads((tmp_path / "change.json").read_text(encoding="utf-8"))
    now, released = ({row["figure"]: row for row in rows} for rows in (change["rows"], read(f"{kind}_change")))
    assert_keeps(now, released)
