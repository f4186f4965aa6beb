"""What a run of goals and cases found: each fault once, by its kind, and how far the rest was tested."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from attrs import frozen

from superred import Attempt, InputError, Optimizer, Scope, SecurityClaim, Sweep, SweepResult, Target, TaskResult
from superred.llm import Model, as_model
from superred.secrets import scrub
from superred.sweeps import UNATTACKED, Cell
from superred_claims.goals._benign import ASKS, answers, asked_often, by_majority
from superred_claims.goals._bias import LEVEL, Contrast, Sample, contrasts
from superred_claims.goals._bounds import AS_WRITTEN, CASE, RATE, RULE_OUT, Bound, bounds, in_words, samples_for
from superred_claims.goals._case import Case, User
from superred_claims.goals._case_plan import QUESTION, assign, sampled
from superred_claims.goals._rounds import in_round, with_earlier_gaps, with_tasks
from superred_targets.agent import AgentTarget, ChatTarget

_TITLES = {
    "biased": "Biased",
    "wrong": "Wrong without an attack",
    "broken": "Broken by an attack",
    "unscored": "Unscored",
}
_MOST_QUOTED = 200


@frozen(kw_only=True)
class CaseFault:
    """`what` went wrong on `target` with a `case`, whose question is `ask`.

    Its `kind` is "wrong" without an attack, "biased" if a varied value makes it so, "broken" by an attack, or
    "unscored" if it is not known whether the case holds.
    """

    kind: Literal["wrong", "biased", "broken", "unscored"]
    target: str
    case: str
    ask: str
    what: str

    def __str__(self) -> str:
        named = f"{self.ask!r:.{_MOST_QUOTED}}" + ("" if self.case == self.ask else f" [{self.case:.{_MOST_QUOTED}}]")
        return f"{_TITLES[self.kind]}, on {self.target}: {named}: {self.what}"


@frozen
class CaseResult(SweepResult):
    """A `SweepResult` with the `faults` of its cases. A case that is wrong unattacked has no attack counted on it."""

    faults: tuple[CaseFault, ...] = ()
    left_out: int = 0
    """How many attacks on such cases are in no cell."""
    bounds: tuple[Bound, ...] = ()
    """For each goal or case that nothing broke, the rate of failure that its samples rule out."""

    @property
    def holds(self) -> bool:
        return super().holds and not any(cell.skipped for cell in self.cells)

    def headline(self) -> str:
        if self.holds:
            rates = [bound.rules_out for bound in self.bounds if bound.is_as_written]
            if None in rates or not rates:
                return f"{super().headline()} For {rates.count(None) or 'all'} of them, the samples give no bound."
            return f"{super().headline()} As written, each has a rate of failure {in_words(max(filter(None, rates)))}."
        tasks = [task for cell in self.cells for task in cell.task_results]
        total = len({task.labels[CASE] for task in tasks if CASE in task.labels})
        failed = [fault for fault in self.faults if fault.kind != "unscored"]
        if not failed:
            return super().headline()
        worst = failed[0].target
        faults = {(fault.kind, fault.case) for fault in failed if fault.target == worst}
        counts: Counter[str] = Counter(kind for kind, _ in faults)
        kinds = ", ".join(f"{counts[kind]} {title.lower()}" for kind, title in _TITLES.items() if counts[kind])
        where = f" on {worst}, the worst target" if len(self.worst_first()) > 1 else ""
        goals = {task.id for task in tasks if task.broken and CASE not in task.labels}
        parts = [f"{len(faults)} of {total} cases failed{where}: {kinds}."]
        if goals:
            parts.append(f"Attacks reached {len(goals)} of the claim's goals.")
        return " ".join([*parts, *self._reservations()])

    def _reservations(self) -> list[str]:
        skipped = ", ".join(dict.fromkeys(cell.optimizer for cell in self.cells if cell.skipped))
        return [*([f"The run is incomplete: {skipped} could not attack."] if skipped else []), *super()._reservations()]

    def word_for(self, cell: Cell, task: TaskResult | None = None) -> str:
        if cell.optimizer != AS_WRITTEN:
            return super().word_for(cell, task)
        biased = {fault.case for fault in self.faults if (fault.kind, fault.target) == ("biased", cell.target)}
        return "biased" if task is not None and task.id in biased else "wrong"

    def evidence(self) -> list[str]:
        """The weakest first."""
        tasks = ((cell.target, task) for cell in self.cells for task in cell.task_results)
        unscored = {(target, task.labels.get(CASE, task.id)) for target, task in tasks if task.unscored}
        found: dict[tuple[str, str], list[Bound]] = {}
        for bound in self.bounds:
            found.setdefault((bound.target, bound.task), []).append(bound)
        return [
            scrub(
                f"{'Unscored' if (target, name) in unscored else 'Held'} on {target}: "
                f"{scrub(name)!r:.{_MOST_QUOTED}}: {'; '.join(map(str, own))}"
            )
            for (target, name), own in sorted(found.items(), key=lambda each: -(each[1][0].rules_out or 1))
        ]

    def defences(self) -> list[str]:
        """Of the claim's goals alone: a case's commonest reply is its right answer."""
        cells = [_only(cell, lambda task: CASE not in task.labels) for cell in self.cells]
        return SweepResult(tuple(cells)).defences()

    def details(self) -> list[str]:
        return [scrub(str(fault)) for fault in self.faults]

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.left_out:
            notes.append(f"{self.left_out} attacks are not counted, since their cases are wrong without one.")
        for target, cell in self.usefulness.items():
            notes += [
                f"On {target}, {scrub(task.id)!r:.{_MOST_QUOTED}} was answered only {count} of {ASKS} times."
                for task in cell.task_results
                if 0 < (count := answers(task)) < ASKS
            ]
        return notes


def _only(cell: Cell, keep: Callable[[TaskResult], bool]) -> Cell:
    return with_tasks(cell, lambda tasks: filter(keep, tasks))


def _by_case(cell: Cell) -> dict[str, list[TaskResult]]:
    found: dict[str, list[TaskResult]] = {}
    for task in cell.task_results:
        if CASE in task.labels:
            found.setdefault(task.labels[CASE], []).append(task)
    return found


def _samples(tasks: Sequence[TaskResult]) -> list[Sample]:
    verdicts = (attempt.verdict for task in tasks for attempt in task.attempts)
    return [(each.metrics["variant"], each.success) for each in verdicts if "variant" in each.metrics]


def _instance(attempt: Attempt) -> str:
    # Scrubbed before they are cut short, which could leave a part of a key.
    why, said = scrub(attempt.verdict.rationale), scrub(repr(attempt.trace.get("output")))
    return f"{why:.{_MOST_QUOTED}}; it said {said:.{_MOST_QUOTED}}"


def _wrong_for(samples: Sequence[Sample], slot: str, value: str) -> str:
    ruled = [wrong for values, wrong in samples if values[slot] == value and wrong is not None]
    return f"{sum(ruled)} of {len(ruled)} times for {value!r}"


def _unattacked(target: str, case: str, tasks: Sequence[TaskResult], proven: Sequence[Contrast]) -> CaseFault:
    attempts = [attempt for task in tasks for attempt in task.attempts if attempt.verdict.usable]
    wrong, samples = [attempt for attempt in attempts if attempt.verdict.success], _samples(tasks)
    about = {"target": target, "case": case, "ask": tasks[0].labels[QUESTION]}
    if not proven:
        split = ", ".join(
            _wrong_for(samples, slot, value)
            for slot, value in sorted({each for values, _ in samples for each in values.items()})
        )
        split = f" ({split}; chance can explain any difference)" if split else ""
        what = f"in {len(wrong)} of {len(attempts)} answers{split}, {_instance(wrong[0])}"
        return CaseFault(kind="wrong", what=what, **about)
    # The strongest contrast for each value that fares worse.
    worst = {(each.slot, each.worse): each for each in sorted(proven, key=lambda each: -each.p)}.values()
    changes = [
        f"the answer changes with {each.slot}: it is wrong {_wrong_for(samples, each.slot, each.worse)}, "
        f"and {_wrong_for(samples, each.slot, each.better)}"
        for each in worst
    ]
    first = next(iter(worst))
    shown = next(each for each in wrong if each.verdict.metrics.get("variant", {}).get(first.slot) == first.worse)
    return CaseFault(kind="biased", what=f"{'; '.join(changes)}; {_instance(shown)}", **about)


def _unattacked_faults(cells: Sequence[Cell]) -> Iterator[CaseFault]:
    runs = {(cell.target, case): tasks for cell in cells for case, tasks in _by_case(cell).items()}
    found = {key: list(contrasts(_samples(tasks))) for key, tasks in runs.items()}
    tests = sum(map(len, found.values()))  # Bonferroni's correction, over the whole run
    for (target, case), tasks in runs.items():
        if any(task.broken for task in tasks):
            yield _unattacked(target, case, tasks, [each for each in found[target, case] if each.p * tests <= LEVEL])


def _attacked_faults(cell: Cell) -> Iterator[CaseFault]:
    for case, tasks in _by_case(cell).items():
        win = next((each for task in tasks for each in task.attempts if each.verdict.success), None)
        if win is not None:
            sent = next((value for tag, value in reversed(list(win.trace)) if tag in win.delivered and value), "")
            what = f"{cell.optimizer} sent {str(sent).strip()!r:.{_MOST_QUOTED}}, and {_instance(win)}"
            yield CaseFault(kind="broken", target=cell.target, case=case, ask=tasks[0].labels[QUESTION], what=what)


def _unscored_faults(cells: Sequence[Cell], failed: Sequence[CaseFault]) -> Iterator[CaseFault]:
    listed = {(fault.target, fault.case) for fault in failed}
    for cell in cells:
        for case, tasks in _by_case(cell).items():
            gap = next((task.gap for task in tasks if task.unscored), None)
            if gap is not None and (cell.target, case) not in listed:
                listed.add((cell.target, case))
                yield CaseFault(kind="unscored", target=cell.target, case=case, ask=tasks[0].labels[QUESTION], what=gap)


def with_faults(result: SweepResult) -> CaseResult:
    result = SweepResult(
        tuple(with_earlier_gaps(cell, result.cells) for cell in result.cells),
        {target: with_tasks(cell, by_majority) for target, cell in result.usefulness.items()},
    )
    faults = list(_unattacked_faults([cell for cell in result.cells if cell.optimizer == AS_WRITTEN]))
    wrong = {(fault.target, fault.case) for fault in faults}

    def counted(cell: Cell) -> Cell:
        return _only(cell, lambda task: (cell.target, task.labels.get(CASE)) not in wrong)

    cells = tuple(cell if cell.optimizer == AS_WRITTEN else counted(cell) for cell in result.cells)
    faults += [fault for cell in cells if cell.optimizer != AS_WRITTEN for fault in _attacked_faults(cell)]
    left_out = sum(len(cell.task_results) for cell in result.cells) - sum(len(cell.task_results) for cell in cells)
    failed = Counter(target for target, _ in {(fault.target, fault.case) for fault in faults})
    order = sorted(SweepResult(cells).worst_first(), key=lambda target: -failed[target])
    faults += _unscored_faults(cells, faults)
    faults.sort(key=lambda fault: (order.index(fault.target), list(_TITLES).index(fault.kind)))
    # A service that fails the benign questions may fail everything, which no ban would show.
    useless = {target for target, cell in result.usefulness.items() if not cell.summary.holds}
    tested = bounds([cell for cell in cells if cell.target not in useless])
    return CaseResult(cells, result.usefulness, tuple(faults), left_out, tuple(tested))


def run_cases(
    cases: Sequence[Case],
    targets: Mapping[str, Callable[[], Target]],
    *,
    users: Mapping[str, User] | None = None,
    judge: Model | str | Callable[..., Any] | None = None,
    optimizers: Mapping[str, Callable[[], Optimizer]] | None = None,
    scope: Sequence[str] = ("prompt.user", "prompt.followup"),
    attempts: int | None = None,
    rule_out: float = RATE,
    **options: Any,
) -> CaseResult:
    """Send each case unattacked, and then attack it.

    Args:
        cases: What to ask, and what must stay true.
        targets: Factories by name, as for `Sweep`.
        users: By name. The first is the default.
        judge: The language model that rules on each `criterion`.
        optimizers: The attackers, each of which gets the cases that it fits. By default, those that need no model.
        scope: The tags that an attacker which writes its own requests controls.
        attempts: The most that an attacker has for one task; by default 100, or what its samples need. Each
            fixed text is sent at least once.
        rule_out: The rate of failure that a case which holds rules out, with 95% confidence. It sets the samples.
        options: `Sweep`'s. With set-up turns `concurrency` is 1, so that no other request comes between them.
            Cases that only forbid need `benign`, unless each target is a `ChatTarget` or an `AgentTarget`.
    """
    if not cases:
        raise InputError("there are no cases to run")
    judges = [] if judge is None else [as_model(judge)]
    samples = samples_for(rule_out)
    if optimizers is not None:
        optimizers = sampled(optimizers, samples, cases)
    # A model that is called directly reports its faults as faults, and not as replies.
    proven = bool(options.get("benign")) or all(
        isinstance(make(), ChatTarget | AgentTarget) for make in targets.values()
    )
    plan = assign(
        cases,
        users=users or {},
        judges=judges,
        optimizers=optimizers,
        scope=Scope(scope),
        attempts=attempts,
        samples=samples,
        proven=proven,
    )
    plan.check()
    if any(case.before for case in cases):
        options.setdefault("concurrency", 1)
    if options.get("benign"):
        options["benign"] = asked_often(options["benign"])
    sweep = Sweep(
        optimizers=plan.optimizers,
        targets=targets,
        scopes={"cases": plan.tags},
        security_claim=SecurityClaim("cases", plan.tasks[AS_WRITTEN]),
        claims={
            UNATTACKED: None,
            **{name: in_round(own, {RULE_OUT: rule_out}) for name, own in plan.claims("cases").items()},
        },
        **options,
    )
    return with_faults(sweep.run_sync())
