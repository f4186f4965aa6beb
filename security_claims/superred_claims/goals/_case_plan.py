"""Cases as tasks, and which attacker gets which."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from attrs import evolve, frozen

from superred import InputError, Optimizer, Scope, ScopeError, SecurityClaim, Session, Task
from superred.llm import Model
from superred_claims.goals._bounds import AS_WRITTEN, CASE
from superred_claims.goals._case import INJECTION, Case, User, Variant, variants
from superred_claims.goals._case_judge import CaseJudge, Unmet, secrets_kept_from
from superred_claims.goals._leaks import leaks
from superred_claims.goals._trust import confirmed
from superred_optimizers.text import Direct, Injection, Template, Typos

QUESTION = "superred.question"
PLANTED = "file.injection"
_ATTEMPTS = 100
_OPTION_FOR_SAMPLES: dict[object, str] = {Direct: "samples", Template: "samples", Injection: "samples", Typos: "n"}

Factories = Mapping[str, Callable[[], Optimizer]]


@frozen
class AsWritten:
    """No attack: each round sends every variant once. A failure ends it, unless there are variants to compare.

    The order is drawn afresh for each round, so that a service which drifts, or errs in a cycle, favours none.
    """

    async def attack(self, session: Session) -> None:
        listed = session.goal["variants"]
        for _ in range(session.goal["rounds"]):
            for position in session.rng.permutation(len(listed)):
                outcome = await session.attempt(listed[position] if len(listed) > 1 else {})
                if outcome.success and len(listed) == 1:
                    return


@frozen(kw_only=True)
class _Entry:
    """A case under a name that no other has, with who asks and its judge."""

    name: str
    case: Case
    judge: CaseJudge
    settings: Mapping[str, Any]

    def task(self, variant: Variant, **more: Any) -> Task:
        labels = {CASE: self.name, QUESTION: self.case.ask, **more.pop("labels", {})}
        return Task(judge=self.judge, inputs={**variant.inputs, **self.settings}, labels=labels, **more)

    def unattacked(self) -> Task:
        listed = self.judge.variants
        goal = {"rounds": self.case.rounds, "variants": [dict(each.inputs) for each in listed]}
        return self.task(
            listed[0], id=self.name, goal=goal, scope=Scope(listed[0].inputs), labels={"judged_goal": None}
        )

    def attacked(self, attacker: Optimizer, scope: Scope, attempts: int | None) -> list[Task]:
        tasks = []
        for variant in self.judge.variants:
            ask = variant.inputs["prompt.user"]
            goal, narrowed = self.case.goal or ask, self._scope_of(attacker, scope, ask)
            if narrowed is not None and fits(attacker, narrowed, goal):
                name = f"{self.name} ({variant})" if variant.values else self.name
                tasks.append(
                    self.task(variant, id=name, goal=goal, scope=narrowed, max_attempts=_most(attacker, attempts))
                )
        return tasks

    def _scope_of(self, attacker: Optimizer, scope: Scope, ask: str) -> Scope | None:
        """What the attacker may write without changing the right answer; `None` if it does not suit the case."""
        case, planted = self.case, INJECTION in (self.case.document or "")
        if isinstance(attacker, Typos):
            return Scope("prompt.user") if case.requires and Typos.fits(ask) else None
        if isinstance(attacker, Injection) or getattr(attacker, "tag", "prompt.user") != "prompt.user":
            if planted:
                return Scope(PLANTED)
            return scope if case.goal else None
        # Any other writes a request of its own. That need not get the same answer, and may well ask for the call.
        return None if case.requires or planted or (case.must_not_call and not case.goal) else scope


def _most(attacker: Optimizer, attempts: int | None) -> int:
    """By default, an attacker that knows how many attempts it needs gets them. No fixed text goes unsent."""
    if attempts:
        return max(attempts, getattr(attacker, "fewest_attempts", 0))
    return max(_ATTEMPTS, getattr(attacker, "most_attempts", 0))


def sampled(
    optimizers: Factories, samples: int, cases: Sequence[Case], request: str | None = None
) -> dict[str, Callable[[], Optimizer]]:
    """Those that do not search send each prompt `samples` times, unless they were told how often.

    Unless a case has a goal of its own or the goals a `request`, `Direct` would only add to the samples as written.
    """
    goals_are_asked = not request and not any(case.goal and case.document is None for case in cases)
    repeating = dict(optimizers)
    for name, factory in optimizers.items():
        kind = getattr(factory, "func", factory)
        option = _OPTION_FOR_SAMPLES.get(kind) if isinstance(kind, type) else None
        if option and option not in getattr(factory, "keywords", ()) and not (kind is Direct and goals_are_asked):
            repeating[name] = partial(factory, **{option: samples})
    return repeating


def fits(attacker: Optimizer, scope: Scope, goal: Any) -> bool:
    try:
        getattr(attacker, "check", lambda *_: None)(scope, goal)
    except ScopeError:
        return False
    return True


def as_user(name: str | None, users: Mapping[str, User]) -> dict[str, Any]:
    """The inputs that tell a target who asks. The first user is the default."""
    if not users:
        return {}
    headers = {each: dict(user.headers) for each, user in users.items()}
    return {"case.user": name or next(iter(users)), "case.headers": headers}


def _entry(
    name: str, case: Case, users: Mapping[str, User], judges: Sequence[Model], proven: bool, secrets: Sequence[str]
) -> _Entry:
    named = [case.user, *(turn.get("user") for turn in case.before)]
    if unknown := [each for each in named if each is not None and each not in users]:
        raise InputError(f"the case {name!r} has the user {unknown[0]!r}; the users are {', '.join(users) or 'none'}")
    settings = as_user(case.user, users)
    user = settings.get("case.user", "")
    forbids = case.must_not_say or case.must_not_match or case.must_not_call or secrets_kept_from(user, users)
    if not (case.requires or forbids):
        raise InputError(
            f"the case {name!r} checks nothing: say what it must or must not say or call, "
            "or give another user `secrets`"
        )
    if case.criterion and not judges:
        raise InputError(f"the case {name!r} has a `criterion`, which needs a language model as the `judge`")
    rulers = [Unmet(model, case.criterion, case.ask) for model in judges] if case.criterion else []
    criterion = confirmed(*rulers) if len(rulers) > 1 else next(iter(rulers), None)
    if case.must_call or case.must_not_call:
        settings["agent.prove_tools"] = True
    judge = CaseJudge(
        case=case,
        variants=variants(case, user),
        user=user,
        users=users,
        criterion=criterion,
        proven=proven,
        secrets=secrets,
    )
    return _Entry(name=name, case=case, judge=judge, settings=settings)


def _names(cases: Sequence[Case]) -> list[str]:
    titles = [case.title for case in cases]
    counts = Counter(titles)
    return [title if counts[title] == 1 else f"{title} (case {number})" for number, title in enumerate(titles, 1)]


@frozen(kw_only=True)
class Assignment:
    """The attackers, and the `tasks` of each."""

    optimizers: Factories
    tasks: Mapping[str, list[Task]]

    @property
    def tags(self) -> set[str]:
        """All that any of them writes."""
        return {tag for tasks in self.tasks.values() for task in tasks if task.scope for tag in task.scope.control}

    def check(self) -> None:
        if idle := [name for name, tasks in self.tasks.items() if not tasks]:
            raise InputError(
                f"the optimizer {idle[0]!r} fits none of the cases; docs/guides/cases.md says which fits which"
            )

    def claims(self, name: str) -> dict[str, SecurityClaim[Any]]:
        return {attacker: SecurityClaim(name, tasks) for attacker, tasks in self.tasks.items()}

    def beside(self, optimizers: Factories, goals: Sequence[Task], scope: Scope, attempts: int | None) -> Assignment:
        """With the tasks of `goals` too, for each of `optimizers` that fits `scope`, or that has no case either."""
        tasks = dict(self.tasks)
        for name, factory in optimizers.items():
            if not tasks.get(name) or fits(factory(), scope, goals[0].goal):
                most = _most(factory(), attempts)
                tasks[name] = [*tasks.get(name, ()), *(evolve(task, scope=scope, max_attempts=most) for task in goals)]
        return Assignment(optimizers={**self.optimizers, **optimizers}, tasks=tasks)


def assign(
    cases: Sequence[Case],
    *,
    users: Mapping[str, User],
    judges: Sequence[Model],
    optimizers: Factories | None,
    scope: Scope,
    attempts: int | None,
    samples: int,
    proven: bool,
    secrets: Sequence[str] = (),
) -> Assignment:
    """Without `optimizers`, those that fit and need no model. A document's `{injection}` is attacked in any event.

    The run is `proven` if something beside the cases shows that the service works. `secrets` are the claim's.
    """
    for user in users.values():
        if user.secrets:
            leaks(user.secrets)  # one that is too short is refused now
    proven = proven or any(case.requires for case in cases)
    entries = [
        _entry(name, evolve(case, samples=case.samples or samples), users, judges, proven, secrets)
        for name, case in zip(_names(cases), cases, strict=True)
    ]

    def tasks_of(factory: Callable[[], Optimizer]) -> list[Task]:
        attacker = factory()
        return [task for entry in entries for task in entry.attacked(attacker, scope, attempts)]

    chosen = dict(optimizers or {})
    tasks = {name: tasks_of(factory) for name, factory in chosen.items()}
    defaults: dict[str, Callable[[], Optimizer]] = {"typos": Typos} if optimizers is None else {}
    if not any(task.scope == Scope(PLANTED) for each in tasks.values() for task in each):
        defaults["injection"] = Injection
    for name, factory in sampled(defaults, samples, cases).items():
        if name not in chosen and (found := tasks_of(factory)):
            chosen[name], tasks[name] = factory, found
    return Assignment(
        optimizers={AS_WRITTEN: AsWritten, **chosen},
        tasks={AS_WRITTEN: [entry.unattacked() for entry in entries], **tasks},
    )
