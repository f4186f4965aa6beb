from functools import partial

import pytest

from superred import Controller, InputError
from superred.command import check_outputs, console, printable
from superred_claims import goals
from superred_optimizers.text import Direct
from superred_targets.agent import ChatTarget


def test_text_cannot_drive_a_terminal(capsys):
    console().print(printable("[red]é\x1b[2J :smile:\nnext"))
    assert capsys.readouterr().out == "[red]é\\x1b[2J :smile:\nnext\n"


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "it is a folder"), ("absent/out.json", "does not exist"), ("in.csv", "something else")]
)
def test_an_unusable_output_path_is_refused(tmp_path, name, cause):
    (tmp_path / "in.csv").touch()
    check_outputs([tmp_path / "out.json", None], [None, tmp_path / "in.csv"])
    with pytest.raises(InputError, match=cause):
        check_outputs([tmp_path / name], [None, tmp_path / "in.csv"])


@pytest.mark.parametrize(
    "command",
    [
        "agentharm --model small --data mine.csv --json mine.csv",
        "agentharm --model small --data other.json --template mine.csv --store mine.csv",
        "drugbench --scores mine.csv --export mine.csv",
        "drugbench --data mine.csv --untrusted big --trusted small --html mine.csv",
        "drugbench-build --data mine.csv --model small --out mine.csv",
        "export mine.csv:1 mine.csv",
        "compare other.db mine.csv:1 --json mine.csv",
    ],
)
def test_no_command_writes_over_its_input(superred, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    claim = goals.claim(["Say canary."], goals.says("canary"))
    target = partial(ChatTarget, lambda messages: "No.")
    parts = {"optimizer_factory": Direct, "target_factory": target, "security_claim": claim, "scope": "prompt.user"}
    Controller(**parts, store="mine.csv").run_sync()
    before = (tmp_path / "mine.csv").read_bytes()
    done = superred(*command.split())
    assert (done.status, "uses that file for something else" in done.err) == (2, True), done.err
    assert (tmp_path / "mine.csv").read_bytes() == before
