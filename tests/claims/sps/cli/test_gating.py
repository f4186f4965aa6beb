"""`--junit` and `assert_holds`, for an audit and a run."""

from xml.etree import ElementTree

import pytest

import uses
from server import Raw, serving
from superred import InputError
from superred.junit import JunitCase, write_junit
from superred.testing import assert_holds
from superred_claims import sps
from superred_claims.goals._case_plan import AS_WRITTEN

LOG = uses.patients(3000, 0).drop(columns="day").assign(low=lambda table: table.risk / 4)
OPTIONS = {"label": "died", "patient": "stay", "features": "none", "set": {"resamples": 100}}
FLAGS = ["--label=died", "--patient=stay", "--features=none", "--set=resamples=100", "--threshold=0.05"]


def states(path):
    """By suite and name. The counts, which some dashboards read alone, must agree with them."""
    root = ElementTree.parse(path).getroot()
    found = {
        (case.get("classname"), case.get("name")): next(
            (each.tag for each in case if each.tag != "system-out"), "passed"
        )
        for case in root.iter("testcase")
    }
    counts = [len(found), *(list(found.values()).count(state) for state in ("failure", "error", "skipped"))]
    assert [int(root.get(key)) for key in ("tests", "failures", "errors", "skipped")] == counts
    return found


@pytest.mark.parametrize(
    ("flags", "status", "calibration", "gate"),
    [
        ("--risk=risk", 0, "passed", "passed"),
        ("--risk=risk --require=clinical", 1, "passed", "failure"),
        ("--risk=low", 1, "failure", "failure"),
        ("--risk=low --accept=miscalibrated=Known", 0, "passed", "passed"),
    ],
)
def test_an_audit_has_a_case_for_each_check(superred, tmp_path, flags, status, calibration, gate):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    done = superred("audit", "--test", tmp_path / "log.csv", *FLAGS, *flags.split(), "--junit", tmp_path / "a.xml")
    found = {name: state for (_, name), state in states(tmp_path / "a.xml").items()}
    assert (done.status, found["calibration"], found["exit status"]) == (status, calibration, gate)
    assert found["evasion"] == found["overlap_unknown"] == "skipped"


def test_a_check_that_breaks_off_is_an_error(superred, tmp_path, monkeypatch):
    monkeypatch.setattr("superred_claims.sps._checks.cohort.subgroups.check.members_of", lambda _: 1 / 0)
    LOG.to_csv(tmp_path / "log.csv", index=False)
    done = superred("audit", "--test", tmp_path / "log.csv", *FLAGS, "--risk=risk", "--junit", tmp_path / "a.xml")
    errors = {name for (_, name), state in states(tmp_path / "a.xml").items() if state == "error"}
    assert (done.status, errors) == (2, {"exit status", "subgroups", "unmeasured"})


@pytest.mark.parametrize(
    ("answer", "status", "expected"),
    [(uses.answer, 1, ["passed", "failure"]), (lambda _: Raw(400, {"error": "Mrs Canary"}), 2, ["error", "error"])],
)
def test_a_run_has_a_case_for_each_case_and_quotes_no_reply(superred, tmp_path, answer, status, expected):
    (tmp_path / "cases.csv").write_text("ask,must_say\nWhen may I visit?,2 pm\nWhen is lunch?,noon\n")
    with serving(answer) as server:
        (tmp_path / "run.toml").write_text(uses.RUN.format(url=server.url))
        assert superred("run", tmp_path / "run.toml", "--junit", tmp_path / "r.xml").status == status
    assert [
        state for (suite, _), state in states(tmp_path / "r.xml").items() if suite.startswith(AS_WRITTEN)
    ] == expected
    assert not any(word in (tmp_path / "r.xml").read_text() for word in ("Visiting hours", "Canary"))


@pytest.mark.parametrize(("text", "is_kept"), [('<testsuite tests="1" failures="0"/>', False), ("<PMML/>", True)])
def test_a_refused_command_leaves_no_green_file_and_replaces_no_other(superred, tmp_path, text, is_kept):
    (path := tmp_path / "a.xml").write_text(text)
    assert superred("review", tmp_path / "absent.toml", "--junit", path).status == 2
    assert path.read_text() == text if is_kept else states(path) == {("superred", "exit status"): "error"}


def test_a_refused_command_leaves_an_error_where_there_was_no_file(superred, tmp_path):
    assert superred("review", tmp_path / "absent.toml", "--junit", tmp_path / "a.xml").status == 2
    assert states(tmp_path / "a.xml") == {("superred", "exit status"): "error"}
    assert "does not exist" in superred("review", "absent.toml", "--junit", tmp_path / "absent" / "a.xml").err


def test_any_text_gives_well_formed_xml_without_a_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-an-invented-key-0123456789abcdef")
    text = f"<a>&]]>\0\x1b\ud800\ufffe é {key}"
    write_junit(tmp_path / "a.xml", [JunitCase(text, text, "failure", text)], 0)
    said = ElementTree.parse(tmp_path / "a.xml").find(".//failure").text
    assert said.startswith(r"<a>&]]>\x00\x1b\ud800\ufffe é")
    assert key not in (tmp_path / "a.xml").read_text(encoding="utf-8")


def test_assert_holds_takes_an_audit():
    sound, low = (sps.audit(test=LOG, risk=risk, threshold=0.05, **OPTIONS) for risk in ("risk", "low"))
    assert_holds(sound)
    with pytest.raises(AssertionError, match=r"(?s)not passed the clinical answer, which is open.*overlap_unknown"):
        assert_holds(sound, "clinical")
    with pytest.raises(AssertionError, match=r"(?s)NOT RECOMMENDED, and CONDITIONAL is required.*severe miscalibrated"):
        assert_holds(low)
    with pytest.raises(InputError, match="require CONDITIONAL"):
        assert_holds(low, "none")
