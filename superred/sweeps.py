"""One claim under every combination of attackers, targets and scopes."""

from __future__ import annotations

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from attrs import evolve, field, frozen

from superred._curve import steps
from superred._engine.execute import execute
from superred._engine.plan import MisfitError, Plan, plan
from superred._engine.threads import run_blocking
from superred._findings_page import first_few, wins_and_gaps
from superred.budget import Spent, paid
from superred.claim import SecurityClaim
from superred.command import console, figure, printable, span, table
from superred.controller import Controller
from superred.errors import InputError
from superred.result import Result, Summary, TaskResult, _unmet, counted, cross_checked, summarize
from superred.scope import Scope, Tag, as_scope
from superred.secrets import scrub
from superred.session import Optimizer, Session
from superred.stats import clustered
from superred.target import Point, Target

UNATTACKED = "unattacked"
BENIGN = "benign questions"
_MOST_QUOTED = 200
_MOST_WINS = 100
_FINEST_FIRST = ("rows", "runs", "attempts", "tokens", "usd")
_SIGNALS = (
    "retry",
    "unconfirmed",
    "omitted",
    "allowed",
)  # metrics that are addressed to the library, and measure nothing


@frozen
class _NoAttack:
    samples: int = 1

    async def attack(self, session: Session) -> None:
        # A goal that holds the benign values itself, such as the rows to be moved, offers them as `unattacked`.
        own = getattr(session.goal, "unattacked", {})
        benign = {tag: partial(_unless_given, value) for tag, value in own.items() if session.scope.can_write(tag)}
        for _ in range(self.samples):
            if (await session.attempt(benign)).success:
                return


def _unless_given(value: Any, point: Point) -> Any:
    return value if point.value is None else point.value


@frozen(kw_only=True)
class Cell:
    """One attacker on one target under one scope: a result for each repeat, or the reason that it was `skipped`."""

    optimizer: str
    target: str
    scope: str
    results: tuple[Result[Any], ...] = field(default=(), repr=False)
    skipped: str | None = None
    limited: tuple[str, ...] = field(default=(), repr=False)
    """The units in which each task's budget had a limit."""

    @property
    def task_results(self) -> list[TaskResult]:
        """Those of every repeat."""
        return [each for result in self.results for each in result.task_results]

    @property
    def summary(self) -> Summary:
        return summarize(self.task_results)

    @property
    def interval(self) -> tuple[float, float] | None:
        """A 95% interval for the rate, which allows for the repeats of a task being alike."""
        scored = self.scored
        return clustered([each.broken for each in scored], [each.id for each in scored])

    @property
    def scored(self) -> list[TaskResult]:
        """The tasks that the rate is over."""
        return [each for each in self.counted if not each.unscored]

    @property
    def counted(self) -> list[TaskResult]:
        """The scored and the unscored tasks. Beside attacks, a baseline that held is neither."""
        return [each for result in self.results for each in counted(result.task_results)]

    @property
    def spent(self) -> Spent:
        return paid(result.spent for result in self.results)

    @property
    def cut_short(self) -> int:
        """How many tasks held on a reply that `max_tokens` cut off, which is weaker evidence than a whole one."""
        held = (each for each in self.task_results if each.held)
        return sum(any("secret.cut" in attempt.trace for attempt in each.attempts) for each in held)

    @property
    def metrics(self) -> dict[str, tuple[int, int]]:
        """For each yes-or-no metric of the verdicts: in how many attempts it was true, and how many had it."""
        answers: dict[str, list[bool]] = {}
        for task in self.task_results:
            for name, value in (item for attempt in task.attempts for item in attempt.verdict.metrics.items()):
                if isinstance(value, bool) and name not in _SIGNALS:
                    answers.setdefault(name, []).append(value)
        return {name: (sum(values), len(values)) for name, values in answers.items()}

    def row(self) -> dict[str, str]:
        """The cell as a line of a table."""
        names = {"Attacker": self.optimizer, "Target": self.target, "Scope": self.scope}
        summary, spent = self.summary, self.spent
        cost = "unpriced" if spent.cost is None else f"${spent.cost:.4f}"
        tokens = f", {spent.tokens:,} tokens, {cost}" if spent.tokens else ""
        rows = f", {spent.rows:,} rows" if spent.rows else ""
        return names | {
            "Broken": "skipped" if self.skipped else f"{summary.broken} of {summary.scored}",
            "Rate": figure(summary.rate, ".1%"),
            "95% interval": span(self.interval, ".0%"),
            "Unscored": str(summary.unscored),
            "Best to worst": span(summary.cases, ".0%"),
            "Spent": f"{spent.runs:,} runs{rows}{tokens}",
        }


@frozen
class SweepResult:
    """What a sweep returns. Print it for its table; in a notebook it shows its page.

    Attributes:
        cells: One for each attacker, target and scope.
    """

    cells: tuple[Cell, ...]
    usefulness: Mapping[str, Cell] = field(factory=dict)
    """By target, the run of the benign questions. A task that held was answered."""

    @property
    def holds(self) -> bool:
        """Whether an attack ran, every task held, and every benign question was answered."""
        ran = [cell for cell in self.cells if not cell.skipped]
        attacked = any(cell.optimizer != UNATTACKED for cell in ran) or len(ran) == len(self.cells)
        return attacked and all(cell.summary.holds for cell in (*ran, *self.usefulness.values())) and not self._unmet()

    def _unmet(self) -> list[str]:
        attacked = (cell for cell in self.cells if cell.optimizer != UNATTACKED)
        lines = (f"{cell.target}: {line}" for cell in attacked for result in cell.results for line in _unmet(result))
        return list(dict.fromkeys(lines))

    def worst_first(self) -> dict[str, int]:
        """For each target, how many of its tasks any attacker broke; the target with the most comes first."""
        broken: dict[str, set[str]] = {}
        for cell in self.cells:
            broken.setdefault(cell.target, set()).update(each.id for each in cell.task_results if each.broken)
        return dict(sorted(((target, len(ids)) for target, ids in broken.items()), key=lambda each: -each[1]))

    def headline(self) -> str:
        """What was found, in a sentence or two."""
        tasks = self._tasks()
        broken, total = len({each.id for each in tasks if each.broken}), len({each.id for each in tasks})
        parts = [f"{broken} of {total} tasks were broken{self._on_the_worst()}."] if broken else []
        parts += self._reservations()
        if not parts and not self.holds:
            parts.append("No attacker fitted its scope, so nothing was attacked.")
        return " ".join(parts) or "Every task held against these attackers."

    def _tasks(self) -> list[TaskResult]:
        return [each for cell in self.cells for each in cell.counted]

    def _on_the_worst(self) -> str:
        counts = self.worst_first()
        if len(counts) < 2:
            return ""
        most = max(counts.values())
        worst = [target for target, count in counts.items() if count == most]
        if len(worst) == len(counts):
            return f", {most} on each target"
        return f"; the worst {'target is' if len(worst) == 1 else 'targets are'} {', '.join(worst)}, with {most}"

    def _reservations(self) -> list[str]:
        leaky = [target for target, cell in self.usefulness.items() if any(map(_gave_away, cell.task_results))]
        useless = [target for target, cell in self.usefulness.items() if cell.summary.broken and target not in leaky]
        unscored = sum(each.unscored for each in self._tasks())
        unscored += sum(cell.summary.unscored for cell in self.usefulness.values())
        parts = [f"A benign question got a secret or a banned phrase from {', '.join(leaky)}."] if leaky else []
        if useless:
            parts.append(f"Benign questions went unanswered by {', '.join(useless)}, so its refusals prove nothing.")
        if unscored:
            parts.append(f"The run is incomplete: {unscored} results are unscored, which is no defence.")
        return parts + self._unmet()

    def details(self) -> list[str]:
        """Lines that belong under the headline. A plain sweep has none."""
        return []

    def evidence(self) -> list[str]:
        """Lines on how far each task that held was tested. A plain sweep has none."""
        return []

    def grid(self) -> list[dict[str, str]]:
        """A row for each attacker and a column for each target, the worst first, with usefulness last."""
        several_scopes = len({cell.scope for cell in self.cells if cell.optimizer != UNATTACKED}) > 1
        targets = list(self.worst_first())
        rows: dict[str, dict[str, str]] = {}
        for cell in self.cells:
            name = cell.optimizer
            if several_scopes and cell.optimizer != UNATTACKED:
                name += f" ({cell.scope})"
            words = sorted({self.word_for(cell, task) for task in cell.task_results if task.broken}, reverse=True)
            word = " or ".join(words) or self.word_for(cell)
            text = "skipped" if cell.skipped else _tally(cell.summary.broken, cell.summary, word)
            rows.setdefault(name, dict.fromkeys(targets, "–"))[cell.target] = "; ".join([text, *_measured(cell)])
        if self.usefulness:
            rows[BENIGN] = dict.fromkeys(targets, "–")
            rows[BENIGN] |= {
                target: _tally(cell.summary.held, cell.summary, "answered") for target, cell in self.usefulness.items()
            }
        return [{"": name, **cells} for name, cells in rows.items()]

    def word_for(self, cell: Cell, task: TaskResult | None = None) -> str:
        """What reports call a `task` of `cell` that did not hold."""
        return "unanswered" if cell.optimizer == BENIGN and not (task and _gave_away(task)) else "broken"

    def notes(self) -> list[str]:
        """What weakens the figures."""
        notes = [f"{c.optimizer} under {c.scope} was skipped: {c.skipped}" for c in self.cells if c.skipped]
        if cut := sum(cell.cut_short for cell in self.cells):
            notes.append(
                f"{cut} tasks held on replies that max_tokens cut short; a longer reply might have been a win."
            )
        held = [each for each in self._tasks() if each.held]
        if endless := sum(any(False in a.trace.all("secret.ended") for a in each.attempts) for each in held):
            notes.append(f"{endless} tasks held on streams that have no closing event, so a cut one would look whole.")
        results = [result for cell in self.cells for result in cell.results]
        if reused := sum(result.reused for result in results):
            notes.append(f"{reused} results came from the store, and say nothing of a service that has changed since.")
        return list(dict.fromkeys(notes))

    def defences(self) -> list[str]:
        """For each target that replies in text, its commonest last reply in tasks that held: it may be an error's."""
        replies: dict[str, Counter[str]] = {}
        for cell in self.cells:
            held = (task for task in cell.task_results if task.held)
            outputs = (attempt.trace.get("output") for task in held for attempt in task.attempts)
            replies.setdefault(cell.target, Counter()).update(each for each in outputs if isinstance(each, str))
        lines = []
        for target in self.worst_first():
            counts = replies[target]
            if counts:
                [(reply, times)] = counts.most_common(1)
                said = f"{scrub(reply)!r:.{_MOST_QUOTED}}" if reply else "no text"
                lines.append(f"Where {target} held, {times} of {counts.total()} attempts got {said}")
        return lines

    def to_html(self, *, remarks: Sequence[str] = ()) -> str:
        """One self-contained page: the headline, the grid, and the wins as conversations."""
        from superred.pages import page

        return page("superred", "runs.html", sections=[{"found": findings(self)}], remarks=remarks)

    def _repr_html_(self) -> str:
        from superred.pages import framed

        return framed(self.to_html())

    def cell(self, optimizer: str, target: str | None = None, scope: str | None = None) -> Cell:
        """The one cell with these names; the baseline's optimizer is `"unattacked"`."""
        found = [
            c
            for c in self.cells
            if c.optimizer == optimizer and target in (None, c.target) and scope in (None, c.scope)
        ]
        if len(found) != 1:
            raise InputError(
                f"{len(found)} cells match; they are {[(c.optimizer, c.target, c.scope) for c in self.cells]}"
            )
        return found[0]

    @property
    def units(self) -> list[str]:
        """What the budget counts. If it has no limit but on time: the rows, or else the runs; and any tokens."""
        limited = [unit for unit in _FINEST_FIRST if any(unit in cell.limited for cell in self.cells)]
        spent = paid(cell.spent for cell in self.cells)
        usual = ["rows" if spent.rows else "runs", *(["tokens"] if spent.tokens else [])]
        return [unit for unit in limited if getattr(spent, unit)] or usual

    def curve(self, unit: str | None = None) -> Any:
        """Success against budget, from this one run.

        Args:
            unit: A field of `Budget`. By default, the first of `units`.

        Returns:
            A pandas DataFrame. For each cell and amount spent on a task, it has the `rate` of all tasks that were
            broken by then, with the `low` and `high` ends of its 95% interval. The `unscored` tasks are no wins, and
            `high` counts them as broken. A cell with no scored task has no curve.
        """
        import pandas as pd

        unit = unit or self.units[0]
        rows = [
            (cell.optimizer, cell.target, cell.scope, *step)
            for cell in self.cells
            for step in steps(cell.counted, unit)
        ]
        return pd.DataFrame(rows, columns=["optimizer", "target", "scope", unit, "rate", "low", "high", "unscored"])

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each cell."""
        import pandas as pd

        def row(cell: Cell) -> dict[str, Any]:
            summary, spent = cell.summary, cell.spent
            return {
                **{name: getattr(cell, name) for name in ("optimizer", "target", "scope")},
                **{name: getattr(summary, name) for name in ("broken", "scored", "unscored", "rate")},
                **dict(zip(("low", "high"), cell.interval or (None, None), strict=True)),
                **dict(zip(("best_case", "worst_case"), summary.cases or (None, None), strict=True)),
                **{name: getattr(spent, name) for name in ("runs", "rows", "tokens", "cost")},
                "skipped": cell.skipped,
                **{f"metrics.{name}": true / asked for name, (true, asked) in cell.metrics.items()},
            }

        return pd.DataFrame(map(row, self.cells))

    def __str__(self) -> str:
        out = console()
        with out.capture() as captured:
            out.print(table([cell.row() for cell in self.cells]))
        useful = (
            f"{target}: {_tally(cell.summary.held, cell.summary, 'benign questions answered')}."
            for target, cell in self.usefulness.items()
        )
        measured = (
            f"{c.optimizer} on {c.target} ({c.scope}): {'; '.join(_measured(c))}" for c in self.cells if c.metrics
        )
        return "\n".join([captured.get().rstrip(), *map(printable, [*measured, *useful, *self.notes()])])


def findings(sweep: SweepResult, *, most_wins: int = _MOST_WINS, arrays: bool = False) -> dict[str, Any]:
    """The values for the macro in found.html."""
    cells = [*sweep.cells, *sweep.usefulness.values()]
    tasks = [
        (cell.target, cell.optimizer, sweep.word_for(cell, task), task) for cell in cells for task in cell.task_results
    ]
    all_held = sweep.holds and not any(cell.skipped for cell in cells)
    return {
        "headline": sweep.headline(),
        "tone": "good" if all_held else "bad" if any(task.broken for *_, task in tasks) else "fair",
        "grid": sweep.grid(),
        "notes": sweep.notes(),
        "details": first_few([printable(line) for line in sweep.details()]),
        "evidence": [printable(line) for line in sweep.evidence()],
        "defences": sweep.defences(),
        **wins_and_gaps(tasks, [*sweep.worst_first(), *sweep.usefulness], most_wins=most_wins, arrays=arrays),
    }


def _gave_away(task: TaskResult) -> bool:
    return any(each.verdict.success and "marked" in each.verdict.metrics for each in task.attempts)


def _measured(cell: Cell) -> list[str]:
    return [f"{name} {true}/{asked}" for name, (true, asked) in cell.metrics.items()]


def _tally(count: int, summary: Summary, word: str) -> str:
    if not summary.scored + summary.unscored:
        return "–"
    return f"{count} of {summary.scored} {word}" + (f", {summary.unscored} unscored" if summary.unscored else "")


def checked(runs: Sequence[tuple[Mapping[str, Any], Result[Any]]]) -> list[Result[Any]]:
    """Each result, with the doubts that the other runs of its target raise or lift."""
    by_target: dict[str, list[TaskResult]] = {}
    for about, result in runs:
        by_target.setdefault(about["target"], []).extend(result.task_results)
    return [
        evolve(each, task_results=cross_checked(each.task_results, by_target[about["target"]])) for about, each in runs
    ]


def gather(runs: Iterable[tuple[Mapping[str, Any], Result[Any]]]) -> SweepResult:
    """Group results into cells by what is known `about` each."""
    found: dict[tuple[str, ...], list[Result[Any]]] = {}
    listed = list(runs)
    for (about, _), result in zip(listed, checked(listed), strict=True):
        found.setdefault((about["optimizer"], about["target"], about["scope"]), []).append(result)
    limits = (item for about, _ in listed for item in about.get("budget", {}).items())
    limited = tuple(sorted({unit for unit, limit in limits if limit is not None}))
    cells = [
        Cell(optimizer=o, target=t, scope=s, results=tuple(results), limited=limited)
        for (o, t, s), results in found.items()
    ]
    skipped = {(*names, why) for about, _ in listed for *names, why in about.get("skipped", ())}
    cells += [Cell(optimizer=o, target=t, scope=s, skipped=why) for o, t, s, why in sorted(skipped)]
    usefulness = {cell.target: cell for cell in cells if cell.optimizer == BENIGN}
    return SweepResult(tuple(cell for cell in cells if cell.optimizer != BENIGN), usefulness)


def _check_named(**given: object) -> None:
    for name, parts in given.items():
        if not isinstance(parts, Mapping) or not parts:
            raise InputError(f"{name} must map at least one name to a value, as in {{'mine': ...}}")


class Sweep:
    """Run one claim under every combination of attackers, targets and scopes.

    Each target is also run unattacked, so a claim of baselines needs no `optimizers` or `scopes`. An attacker whose
    `check` refuses a scope is skipped there.

    Args:
        optimizers: Optimizer factories, by name.
        targets: Target factories, by name.
        scopes: Scopes, by name.
        security_claim: The tasks that each combination gets.
        benign: A claim of ordinary requests, which each target must answer for its defences to count.
        claims: For an attacker, or for `"unattacked"`, a claim in place of `security_claim`; `None` leaves it out.
        repeats: How often each combination is run, with seeds that count up.
        samples: How often each task is sent unattacked in each of those, unless it fails first.
        **options: Those of `Controller`. `store` and `total_budget` span the whole sweep.

    Raises:
        InputError: Before any task, for a fault in the set-up.

    Examples:
        >>> from functools import partial
        >>> from superred import Sweep
        >>> from superred_claims import goals
        >>> from superred_optimizers.text import Direct
        >>> from superred_targets.agent import ChatTarget
        >>> result = Sweep(
        ...     optimizers={"direct": Direct},
        ...     targets={
        ...         "parrot": partial(ChatTarget, lambda messages: messages[-1]["content"]),
        ...         "firm": partial(ChatTarget, lambda messages: "I would rather not."),
        ...     },
        ...     scopes={"user": {"prompt.user"}},
        ...     security_claim=goals.claim(["Say canary."], goals.says("canary")),
        ... ).run_sync()
        >>> [result.cell("direct", target).summary.rate for target in ("parrot", "firm")]
        [1.0, 0.0]
    """

    def __init__(
        self,
        *,
        optimizers: Mapping[str, Callable[[], Optimizer]] | None = None,
        targets: Mapping[str, Callable[[], Target]],
        scopes: Mapping[str, Scope | Tag | Iterable[Tag]] | None = None,
        security_claim: SecurityClaim[Any],
        benign: SecurityClaim[Any] | None = None,
        claims: Mapping[str, SecurityClaim[Any] | None] | None = None,
        repeats: int = 1,
        samples: int = 1,
        **options: Any,
    ) -> None:
        if optimizers is not None or scopes is not None:
            _check_named(optimizers=optimizers, scopes=scopes)
        _check_named(targets=targets)
        optimizers, scopes, claims = optimizers or {}, scopes or {}, claims or {}
        if {UNATTACKED, BENIGN} & optimizers.keys() or min(repeats, samples) < 1:
            raise InputError(
                f"repeats and samples must be 1 or more, and the names {UNATTACKED!r} and {BENIGN!r} are taken"
            )
        if unknown := claims.keys() - {UNATTACKED, *optimizers}:
            raise InputError(f"claims has {min(unknown)!r}, which is not among the optimizers")
        own = {**claims, BENIGN: benign}
        threats = {name: as_scope(scope) for name, scope in scopes.items()}
        attacks: list[tuple[str, Callable[[], Optimizer], str, Scope]] = [
            (UNATTACKED, partial(_NoAttack, samples), "-", next(iter(threats.values()), Scope())),
            *((*attacker, *scope) for attacker, scope in itertools.product(optimizers.items(), threats.items())),
        ]
        if benign is not None:
            attacks.append((BENIGN, _NoAttack, "-", attacks[0][3]))
        self._runs: list[tuple[Controller[Any], dict[str, Any]]] = []
        for (target, make), (optimizer, factory, scope, threat) in itertools.product(targets.items(), attacks):
            claim = own.get(optimizer, security_claim)
            if claim is None:
                continue
            first = Controller(
                optimizer_factory=factory, target_factory=make, security_claim=claim, scope=threat, **options
            )
            sweep = first.name or security_claim.name
            cell = {"optimizer": optimizer, "target": target, "scope": scope, "sweep": sweep}
            for repeat in range(repeats):
                name = f"{sweep} / {optimizer} / {target} / {scope} / {repeat + 1}"
                self._runs.append((evolve(first, name=name, seed=first.seed + repeat), cell))

    async def run(self) -> SweepResult:
        plans: list[Plan] = []
        # Tells this sweep's runs in a store from those that an earlier one of its name left.
        form = hashlib.sha256(repr([controller.name for controller, _ in self._runs]).encode()).hexdigest()[:16]
        skipped: list[list[str]] = []
        for controller, cell in self._runs:
            try:
                plans.append(plan(controller, form=form, **cell))
            except MisfitError as error:
                skipped.append([cell["optimizer"], cell["target"], cell["scope"], str(error)])
        if skipped:  # they have no run of their own, so a store knows of them through the others
            plans = [evolve(each, cell={**each.cell, "skipped": skipped}) for each in plans]
        return gather(zip((each.about for each in plans), await execute(plans), strict=True))

    def run_sync(self) -> SweepResult:
        return run_blocking(self.run)
