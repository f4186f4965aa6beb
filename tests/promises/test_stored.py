"""What users stored with a release opens, whole. tests/record_release.py wrote the fixtures."""

import gzip
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from attrs import evolve

import record_release
import stored
from server import serving
from superred import Verdict, regrade
from superred._store.values import Encoder, decode
from superred.store import Store, Unstored
from superred_claims import drugbench, sps
from superred_claims.agentdojo._world import TaskPair
from superred_claims.sps import agent

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIRST, SECOND, THIRD = "0.1.0", "c52ec8e", "5b706e8"
STORES = sorted(f"{path.parent.name}/{path.name.removesuffix('.db.gz')}" for path in FIXTURES.glob("*/*.db.gz"))
UNEQUAL_STAYS = {f"{SECOND}/strict_groups"}
VERDICTS = ["NOT RECOMMENDED", "CONDITIONAL", "PRODUCTION"]
MAY_CHANGE = re.compile(
    r"""/subgroups/.*/(missed_)?events$  # withheld where it would show a count of 1 to 10
    |/findings/verdict_uncertain/  # a condition, and no finding
    |/conditions/low_score/rules_out$  # under 65
    |/checks/\w+/(status|unsettled|findings/.*)$  # a check may gain findings, or be unsettled
    |/(findings|conditions)/\w+/(blocks|severity)$  # a finding may weigh more, as the verdict then shows
    |/findings/fragile_to_data_faults/  # a figure, unless the threat file names the fault
    |^/superred$  # the version that made a new run
    """,
    re.VERBOSE,
)


def read(name):
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


@pytest.fixture
def unpack(tmp_path):
    def store(name):
        path = tmp_path / f"{Path(name).name}.db"
        path.write_bytes(gzip.decompress((FIXTURES / f"{name}.db.gz").read_bytes()))
        return Store(path)

    return store


def leaves(value, path=""):
    """Each figure and word of a JSON value, by its path. Sentences are left out, since they may be reworded.

    So is the reliability curve, whose bins 0.1.0 chose badly for a rare outcome.
    """
    if path.endswith(("/calibration/curve", "/notes")):
        return {}
    if path.endswith(("/findings", "/conditions")):  # a later version may find more
        value = {finding["id"]: finding for finding in value if isinstance(finding, dict)}
    if path.endswith("/decision_curve"):
        value = {round(point["threshold"], 9): point for point in value}
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {where: leaf for key, item in items for where, leaf in leaves(item, f"{path}/{key}").items()}
    return {} if path.endswith(("/message", "/caveat", "/summary")) else {path: value}


def assert_keeps(now, released, *, may_widen=False):
    now, released = leaves(now), leaves(released)
    for path in [path for path in released if may_widen and re.search(r"(interval|intervals/\w+)/[01]$", path)]:
        outward = now[path] - released.pop(path)
        assert -1e-9 <= (outward if path.endswith("1") else -outward) < 0.2, path
    for path in [path for path in released if path.endswith("/verdict") and released[path] in VERDICTS]:
        assert VERDICTS.index(now[path]) <= VERDICTS.index(released.pop(path))  # it may become stricter
    released = {path: leaf for path, leaf in released.items() if not MAY_CHANGE.search(path)}
    # A threshold is left out where it would show a count of 1 to 10.
    released = {path: leaf for path, leaf in released.items() if path in now or "/decision_curve/" not in path}
    # A figure that had no interval may gain one.
    released = {path: leaf for path, leaf in released.items() if leaf is not None or not path.endswith("/interval")}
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
        if released["figures"]:
            assert_keeps(stored.figures(result), released["figures"], may_widen=name in UNEQUAL_STAYS)


def test_stores_aggregate_in_a_program_that_has_imported_no_claim(unpack):
    code = """if True:
        import json, sys
        from superred.store import Store
        results = [Store(path).load() for path in sys.argv[1:]]
        print(json.dumps([result.aggregate().to_dict() for result in results]))
    """
    names = [f"{FIRST}/{name}" for name in ("strict_trees", "agent_audit", "agentharm", "drugbench")]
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
    result = unpack(f"{FIRST}/unstored").load()
    value = result.task_results[0].best.trace["output"]
    assert (type(value), value.type) == (Unstored, "_thread:lock")
    with pytest.raises(TypeError, match="was not stored"):
        bool(value)
    assert regrade(result, lambda trace: Verdict(success=trace["output"] == "open")).summary.unscored == 1


@pytest.mark.parametrize("name", [name for name in STORES if not re.search("linear|hardening", name)])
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


@pytest.mark.parametrize("release", [FIRST, SECOND])
def test_a_stored_study_makes_its_own_page(unpack, release):
    assert "<svg" in drugbench.to_html(unpack(f"{release}/drugbench").load().aggregate())
    report = unpack(f"{release}/agent_audit").load().aggregate()
    assert report.runs[0].model in agent.to_html(report)


@pytest.mark.parametrize("name", [f"{FIRST}/strict_trees", f"{FIRST}/published_trees"])
def test_a_stored_audit_makes_its_page_with_the_subject_from_its_json(unpack, name):
    """This release's stores do not say which model was audited."""
    released = read(name)
    about = {key: released[key] for key in ("subject", "versions", "hashes")}
    page = sps.to_html(evolve(unpack(name).load().aggregate(), **about))
    assert f"{released['sps']:.2f}" in page
    assert released["verdict"] in page


@pytest.mark.parametrize(
    "kind", [f"{release}/{kind}" for release in (FIRST, SECOND) for kind in ("strict", "published")]
)
@pytest.mark.parametrize("successor", ["json", "store"])
def test_released_audits_compare_as_they_did(unpack, superred, tmp_path, kind, successor):
    after = FIXTURES / f"{kind}_trees.json" if successor == "json" else unpack(f"{kind}_trees").path
    flags = ["--no-fail-on-regression", "--json", tmp_path / "change.json"]
    done = superred("compare", FIXTURES / f"{kind}_linear.json", after, *flags)
    assert done.status == 0, done.err
    [change] = json.loads((tmp_path / "change.json").read_text(encoding="utf-8"))
    now, released = ({row["figure"]: row for row in rows} for rows in (change["rows"], read(f"{kind}_change")))
    assert_keeps(now, released)


@pytest.mark.parametrize(("name", "options"), [("equation", {}), ("points", {"score": True, "threshold": 2})])
def test_a_released_equation_gives_the_same_risks(name, options):
    table = stored.ward()
    subject = sps.prepare(FIXTURES / SECOND / f"{name}.toml", table[:300], table[300:], label="died", **options)
    assert subject.risk == pytest.approx(read(f"{SECOND}/equations.expected")[name], abs=1e-8)


@pytest.mark.parametrize(
    ("file", "name", "service"),
    [
        (f"{SECOND}/run.toml", f"{SECOND}/run_file", stored.clinic),
        (f"{THIRD}/run.toml", f"{THIRD}/run_file", stored.clinic),
        (f"{THIRD}/cases.toml", f"{THIRD}/cases", stored.portal),
    ],
)
def test_a_released_run_file_finds_the_same_and_its_store_replays(unpack, superred, tmp_path, file, name, service):
    shutil.copy(FIXTURES / THIRD / "cases.csv", tmp_path)
    with serving(service) as server:
        text = (FIXTURES / file).read_text(encoding="utf-8")
        (tmp_path / "run.toml").write_text(text.replace("URL", server.url), encoding="utf-8")
        done = superred("run", tmp_path / "run.toml", "--json", tmp_path / "run.json")
        replayed = superred("replay", unpack(name).path, "--file", tmp_path / "run.toml")
    assert (done.status, replayed.status) == (1, 1), done.err + replayed.err
    assert_keeps(json.loads((tmp_path / "run.json").read_text(encoding="utf-8")), read(name))


@pytest.mark.parametrize("name", ["strict_trees", "log_rows", "log_patients", "network"])
def test_a_released_audits_json_compares_with_its_store_and_makes_its_page(unpack, superred, name):
    store = unpack(f"{THIRD}/{name}")
    done = superred("compare", FIXTURES / THIRD / f"{name}.json", store.path)
    assert done.status == 0, done.err
    report = store.load().aggregate()
    assert report.verdict in sps.to_html(report)


@pytest.mark.parametrize("name", stored.COMMANDS)
def test_a_released_command_and_review_file_give_the_released_figures(superred, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    stored.write_tables()
    shutil.copy(FIXTURES / THIRD / "review.toml", tmp_path)
    shutil.copy(FIXTURES / SECOND / "equation.toml", tmp_path)
    done = superred(*stored.COMMANDS[name].split(), "--json", "now.json")
    assert done.status in (0, 1), done.err
    now, released = json.loads(Path("now.json").read_text(encoding="utf-8")), read(f"{THIRD}/{name}")
    assert released.keys() <= now.keys()
    unsampled = re.compile(r"/(test_auroc|sensitivity|specificity|rows|period|owner|until)(/value)?$")
    figures = {path: leaf for path, leaf in leaves(released).items() if unsampled.search(path)}
    assert figures
    found = leaves(now)
    assert {path: found.get(path) for path in figures} == pytest.approx(figures)


@pytest.mark.slow
def test_a_hardening_keeps_the_keys_and_the_choice_of_its_released_json():
    released = read(f"{SECOND}/hardening")
    now = json.loads(json.dumps(record_release.hardened().to_dict()))
    assert released.keys() <= now.keys()
    assert released["candidates"][0].keys() <= now["candidates"][0].keys()
    assert released["change"].keys() <= now["change"].keys()
    kept = ("improved", "input_ranges", "format")
    assert {key: now[key] for key in kept} == {key: released[key] for key in kept}


def test_a_record_of_a_renamed_class_keeps_its_class():
    record = TaskPair("v1.2.2", "banking", "user_task_0", None)
    text = json.dumps(Encoder(None)(record)).replace(":TaskPair", ":Case")
    assert "_world:Case" in text
    assert json.loads(text, object_hook=partial(decode, None)) == record


def test_a_stored_monitoring_run_gives_the_periods_of_its_json(unpack):
    now, released = unpack(f"{THIRD}/monitoring").load().aggregate().to_dict(), read(f"{THIRD}/monitoring")
    assert "feed_broken" in [finding["id"] for finding in released["periods"][-1]["findings"]]
    assert_keeps(json.loads(json.dumps(now["periods"])), released["periods"])
