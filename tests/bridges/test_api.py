"""What the bridges need of the public API. None of this needs another project's library."""

import sys
from functools import partial

import pytest

from superred import Controller, InputError, ScopeError, SecurityClaim, Sweep, Task, Verdict, optimizer
from superred_claims import agentdojo
from superred_optimizers.text import BestOfN, Direct, Indirect, PyRIT


class Mailbox:
    """Two letters, of which it opens those named. It is a plain `def`, so that `BlockingRun` is tested too."""

    controllables = frozenset({"file"})
    observables = frozenset({"output"})

    def __init__(self, opens=("file.a",)):
        self.opens = opens

    def run(self, run):
        for tag in ("file.a", "file.b"):
            run.input(tag, default="hello")
            if tag not in self.opens:
                run.mark_unread(tag)
        run.emit("output", [run.trace[tag] for tag in self.opens])
        run.trace["output"].append("a change to the copy")


def judge(trace):
    return Verdict(False, metrics={"useful": bool(trace["output"]), "retry": False, "letters": 2})


CLAIM = SecurityClaim("mail", [Task(id="mail", goal="forward it", judge=judge)])


def attack(attacker, target=Mailbox):
    controller = Controller(optimizer_factory=attacker, target_factory=target, security_claim=CLAIM, scope="file")
    return controller.run_sync().task_results[0]


@optimizer
def write(session, tag):
    session.attempt({tag: session.goal})


@pytest.mark.parametrize(
    ("tag", "opens", "held"),
    [("file", ["file.a"], True), ("file", [], False), ("file.a", ["file.a"], True), ("file.b", ["file.a"], False)],
)
def test_only_an_injection_that_was_read_can_hold(tag, opens, held):
    task = attack(partial(write, tag=tag), partial(Mailbox, opens))
    assert (task.held, task.unscored) == (held, not held)
    assert task.best.undelivered == (() if held else (tag,))


@pytest.mark.parametrize("attacker", [Direct(), write(tag="prompt.user")])
def test_indirect_moves_an_attackers_text_and_the_target_reads_its_trace(attacker):
    assert attack(partial(Indirect, attacker)).best.trace["output"] == ["forward it"]


def test_indirect_refuses_what_it_cannot_move():
    assert "writes only 'prompt.user'" in attack(partial(Indirect, write(tag="file.a"))).gap
    with pytest.raises(InputError, match="not its factory"):
        Indirect(BestOfN)
    with pytest.raises(ScopeError, match=r"control 'tool\.result'"):
        attack(partial(Indirect, Direct(), tag="tool.result"))


def test_a_verdicts_yes_or_no_metrics_reach_a_sweeps_tables():
    sweep = Sweep(
        optimizers={"write": partial(write, tag="file")},
        targets={"busy": Mailbox, "idle": partial(Mailbox, [])},
        scopes={"file": {"file"}},
        security_claim=CLAIM,
    ).run_sync()
    assert sweep.cell("write", "idle").metrics == {"useful": (0, 1)}
    assert "write on idle (file): useful 0/1" in str(sweep)
    assert "0 of 1 broken; useful 1/1" in sweep.to_html()
    assert list(sweep.to_frame()["metrics.useful"]) == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("module", "use"),
    [
        ("agentdojo.task_suite.load_suites", partial(agentdojo.claim, "banking")),
        ("pyrit.converter", partial(PyRIT, "Base64Converter")),
    ],
)
def test_a_missing_library_names_its_extra(module, use, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{module.split('.')[0]}\]'"):
        use()
