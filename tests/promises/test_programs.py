"""A program that follows a release's README and docs keeps working.

The tests of today's pages and examples run each release's too, through `manual.editions`. These hold the rest.
"""

import inspect
import json
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import clinical
import manual
from superred import available
from superred_claims import sps
from superred_claims.goals._file import read_plan
from superred_claims.sps._request.request import OPTIONS

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.parametrize("release", manual.RELEASES)


def shown(release):
    return json.loads((FIXTURES / release / "shown.json").read_text(encoding="utf-8"))


def run_blocks(release, page):
    names = {"__name__": __name__}
    exec("\n".join(manual.blocks(manual.released(release)[f"docs/{page}"])), names)
    return names


def fault(path, keywords):
    owner, _, member = path.rpartition(".")
    try:
        if ":" in owner and not keywords:
            return None if manual.has_member(pkgutil.resolve_name(owner), member) else "it is gone"
        value = pkgutil.resolve_name(path)
        if keywords:
            inspect.signature(value).bind_partial(**dict.fromkeys(keywords))
    except (ImportError, AttributeError, TypeError) as error:
        return str(error)
    return None


def flags_gone(command, flags):
    """The audit's options check their choices themselves, after argparse."""
    offered = manual.flags_of(command)
    own = [option for option in OPTIONS.values() if option.flag in offered]
    return set(flags) - offered - {f"{option.flag} {choice}" for option in own for choice in option.kind.choices or ()}


def test_each_name_and_keyword_that_it_shows_is_accepted(release):
    names = shown(release)["names"]
    assert "label" in names["superred_claims.sps:prepare"]
    assert all([fault("superred:Absent", []), fault("superred:Task.absent", []), fault("superred:Task", ["absent"])])
    assert {path: cause for path, keywords in names.items() if (cause := fault(path, keywords))} == {}


def test_each_part_and_flag_that_it_shows_is_offered(release):
    parts, flags = shown(release)["parts"], shown(release)["flags"]
    assert "--require PRODUCTION" in flags["audit"]
    gone = [(kind, name) for kind in parts for name in set(parts[kind]) - set(available(kind))]
    gone += [(command, flag) for command in flags for flag in flags_gone(command, flags[command])]
    assert gone == []


def test_each_command_line_that_it_shows_is_understood(release):
    scripts = [block for page in manual.released(release).values() for block in manual.blocks(page, "sh")]
    lines = re.findall(r"^superred \w.*", "\n".join(scripts).replace("\\\n", " "), re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        _, command, *arguments = shlex.split(line, comments=True)
        manual.parser_of(command).parse_args([word for word in arguments if word != "..."])


@pytest.mark.slow
def test_its_run_files_are_read(release, tmp_path, monkeypatch):
    for page in ("assistant.md", "cases.md"):
        text = manual.blocks(manual.released(release)[f"docs/{page}"], "toml")[0]
        for variable in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(variable, "an-invented-key")
        (tmp_path / "run.toml").write_text(text, encoding="utf-8")
        assert read_plan(tmp_path / "run.toml").claim.tasks


@pytest.mark.slow
def test_its_audit_in_python_runs(release, capsys):
    run_blocks(release, "audit.md")
    assert re.fullmatch(r"[\d.]+ [A-Z ]+ \[.*\] [\d.]+\n", capsys.readouterr().out)


@pytest.mark.slow
def test_its_check_of_ones_own_runs(release):
    figures = run_blocks(release, "checks.md")["report"].to_dict()["checks"]["size"]["figures"]
    assert 20 < figures["Largest radius"]["value"] < 30


@pytest.mark.slow
def test_its_remedy_of_ones_own_is_tried(release):
    train, test = (clinical.invented(rows, seed)[["lactate", "pulse", "died"]] for rows, seed in ((150, 1), (300, 2)))
    model = clinical.scaled_logistic().set_params(logisticregression__class_weight={0: 1, 1: 12})
    subject = sps.prepare(model.fit(train.drop(columns="died"), train.died), train, test, label="died", threshold=0.4)

    class Penalty(run_blocks(release, "harden.md")["Penalty"]):
        findings = ("miscalibrated",)  # which this model has

    hardening = sps.harden(subject, clinical.BRIEF, same_family=True, remedies={"penalty": Penalty()})
    assert "with a strong penalty" in json.dumps(hardening.to_dict())
