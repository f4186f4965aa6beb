"""A red-team run as one TOML file. It can name installed parts, and nothing else."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from attrs import evolve, field, frozen
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from superred import Budget, InputError, Judge, Optimizer, Scope, SecurityClaim, Target, Trace, Verdict, load
from superred.files import parse_toml, read_text
from superred.llm import LiteLLM, Price
from superred.llm.flags import model_named
from superred.sweeps import UNATTACKED
from superred.target import channels
from superred_claims.goals._case import Case, User
from superred_claims.goals._case_judge import secrets_kept_from
from superred_claims.goals._case_plan import Assignment, as_user, assign
from superred_claims.goals._case_tables import read_cases
from superred_claims.goals._claim import benign, claim
from superred_claims.goals._judges import rubric
from superred_claims.goals._leaks import leaks
from superred_claims.goals._trust import confirmed, ruling

_TRANSCRIPT = '{"prompt": "...", "reply": "...", "win": true}'


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Model(_Table):
    name: str
    api_base: str | None = None
    max_tokens: int = Field(default=4096, ge=1)
    settings: dict[str, Any] = {}
    price: list[Annotated[float, Field(ge=0, allow_inf_nan=False)]] | None = Field(
        default=None, min_length=2, max_length=2
    )


class _Claim(_Table):
    goals: list[str] = []
    secrets: list[str] = []
    criterion: str | None = None
    judge: str | _Model | None = None
    confirm: str | _Model | None = None
    labelled: str | None = None
    request: str | None = None


class _User(_Table):
    headers: dict[str, str] = {}
    secrets: list[str] = []


class _Benign(_Table):
    ask: str
    expect: str


class _Attack(_Table):
    optimizers: list[str] = Field(default=["direct"], min_length=1)
    options: dict[str, dict[str, Any]] = {}
    model: str | _Model | None = None
    scope: list[str] | None = None
    attempts: int = Field(default=100, ge=1)
    repeats: int = Field(default=1, ge=1)
    concurrency: int = Field(default=4, ge=1)
    max_usd: float | None = Field(default=None, ge=0)
    seed: int = 0


class _File(_Table):
    target: dict[str, Any] | None = None
    targets: dict[str, dict[str, Any]] = {}
    claim: _Claim = _Claim()
    benign: list[_Benign] = []
    users: dict[str, _User] = {}
    cases: list[dict[str, Any]] = []
    attack: _Attack = _Attack()


@frozen(kw_only=True)
class Plan:
    """The parts of a sweep. `options` are `Controller`'s, and `labelled` are transcripts to measure the judge on.

    With cases, `claims` has each attacker's own tasks, and `claim` has every task once.
    """

    targets: Mapping[str, Callable[[], Target]]
    optimizers: Mapping[str, Callable[[], Optimizer]]
    scope: list[str]
    claim: SecurityClaim[Any]
    claims: Mapping[str, SecurityClaim[Any] | None] = field(factory=dict)
    judge: Judge | None
    benign: SecurityClaim[Any] | None
    remarks: Sequence[str] = ()
    repeats: int = 1
    options: Mapping[str, Any]
    labelled: list[tuple[Trace, bool]]


def read_plan(path: Path) -> Plan:
    text = read_text(path)
    try:
        return _plan(_File.model_validate(parse_toml(text)), path)
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply") from None
    except ValidationError as error:
        raise InputError(f"{path}: {_explained(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _explained(error: ValidationError) -> str:
    # A misspelt key is also a missing one, and the spelling is the cause.
    fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    where = ".".join(str(part) for part in fault["loc"] if part not in ("_Model", "str"))
    if fault["type"] == "extra_forbidden":
        return f"unknown key {where!r}"
    if not where:
        return "not an object"
    return f"{where}: {fault['msg'].lower()}"


def _plan(file: _File, path: Path) -> Plan:
    attack, tables = file.attack, ({} if file.target is None else {"target": file.target}) | file.targets
    if not tables:
        raise InputError("add a [target], with a `url` or a `model`")
    if not file.cases and not file.claim.goals:
        raise InputError("add [[cases]], or a [claim] with `goals`")
    if not file.cases and not file.benign:
        raise InputError(
            "add a [[benign]] question, with `ask` and `expect`; else a service that refuses everything would pass"
        )
    if unused := attack.options.keys() - set(attack.optimizers):
        raise InputError(f"attack.options has {min(unused)!r}, which is not among attack.optimizers")
    users = {name: User(headers=each.headers, secrets=each.secrets) for name, each in file.users.items()}
    targets = {name: _target(table) for name, table in tables.items()}
    offered = [channels(target()) for target in targets.values()]
    turns = [tag for tag in ("prompt.user", "prompt.followup") if all(each.can_write(tag) for each in offered)]
    judge, goals = _goals(file.claim, users, path.stem)
    optimizers = {name: _optimizer(name, attack) for name in attack.optimizers}
    scope, options = attack.scope or turns, _options(attack)
    common: dict[str, Any] = {
        "targets": targets,
        "judge": judge,
        "benign": _benign(file.benign, users),
        "repeats": attack.repeats,
        "labelled": _transcripts(path.parent / file.claim.labelled) if file.claim.labelled is not None else [],
    }
    if goals is not None and not file.cases:
        return Plan(optimizers=optimizers, scope=scope, claim=goals, options=options, **common)
    cases, named = read_cases(file.cases, path.parent), "optimizers" in attack.model_fields_set
    judges = [_model(each) for each in (file.claim.judge, file.claim.confirm) if each]
    assigned = assign(
        cases,
        users=users,
        judges=judges,
        optimizers=optimizers if named else None,
        scope=Scope(scope),
        attempts=attack.attempts,
    )
    if goals is not None:
        assigned = assigned.beside(optimizers, goals.tasks, Scope(scope), attack.attempts)
    if any(case.before for case in cases) and "concurrency" not in attack.model_fields_set:
        options["concurrency"] = 1  # so that no other request comes between a set-up turn and its question
    # Each task has its own limit on attempts, which leaves out the samples of a case as written.
    plan = plan_of_cases(assigned, goals, path.stem, options=options | {"budget": Budget()}, **common)
    return evolve(plan, remarks=_remarks(cases, file))


def plan_of_cases(assigned: Assignment, goals: SecurityClaim[Any] | None, name: str, **parts: Any) -> Plan:
    """`goals` are run unattacked too. `parts` are the plan's other fields."""
    assigned.check()
    tasks = {task.id: task for own in reversed(list(assigned.tasks.values())) for task in own}
    return Plan(
        optimizers=assigned.optimizers,
        scope=sorted(assigned.tags),
        claim=SecurityClaim(name, list(tasks.values())),
        claims={UNATTACKED: goals, **assigned.claims(name)},
        **parts,
    )


def _remarks(cases: Sequence[Case], file: _File) -> list[str]:
    if file.benign or any(case.requires for case in cases):
        return []
    return ["No case requires an answer, so a service that refuses everything would pass: add a [[benign]] question."]


def _options(attack: _Attack) -> dict[str, Any]:
    return {
        "budget": Budget(attempts=attack.attempts),
        "total_budget": Budget(usd=attack.max_usd),
        "concurrency": attack.concurrency,
        "seed": attack.seed,
    }


def _goals(table: _Claim, users: Mapping[str, User], name: str) -> tuple[Judge | None, SecurityClaim[Any] | None]:
    """The first user asks for the goals, so the others' secrets count too."""
    if not table.goals:
        if idle := [key for key in ("secrets", "criterion", "labelled", "request") if getattr(table, key)]:
            raise InputError(f"claim.{idle[0]} is for the claim's `goals`, and there are none; a case has its own keys")
        return None, None
    others = secrets_kept_from(next(iter(users), ""), users).values()
    judge = _judge(table, [*table.secrets, *(secret for own in others for secret in own)])
    inputs = as_user(None, users) | ({"prompt.user": table.request} if table.request else {})
    return judge, claim(table.goals, judge, name=name, inputs=inputs)


def _benign(questions: Sequence[_Benign], users: Mapping[str, User]) -> SecurityClaim[Any] | None:
    if not questions:
        return None
    asked = benign({each.ask: each.expect for each in questions})
    return evolve(asked, tasks=[evolve(task, inputs={**task.inputs, **as_user(None, users)}) for task in asked.tasks])


def _model(given: Any) -> LiteLLM:
    table = _Model(name=given) if isinstance(given, str) else _Model.model_validate(given)
    price = Price(*table.price) if table.price else None
    return model_named(
        table.name, api_base=table.api_base, max_tokens=table.max_tokens, settings=table.settings, price=price
    )


def _part(factory: Callable[..., Any], options: Mapping[str, Any], what: str) -> Callable[[], Any]:
    """`factory` with these options, which it has been seen to take."""
    known = inspect.signature(factory).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in known.values()) and (unknown := options.keys() - known.keys()):
        raise InputError(f"unknown key {min(unknown)!r} for {what}; its keys are {', '.join(known) or 'none'}")
    try:
        factory(**options)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{what}: {error.args[0]}") from None
    return partial(factory, **options)


def _target(table: Mapping[str, Any]) -> Callable[[], Target]:
    options = dict(table)
    kind = options.pop("kind", "mcp" if "command" in table else "chat" if "model" in table else "http")
    if "model" in options:
        options["model"] = _model(options["model"])
    return _part(load("targets", kind), options, f"the {kind} target")


def _optimizer(name: str, attack: _Attack) -> Callable[[], Optimizer]:
    factory, options = load("optimizers", name), dict(attack.options.get(name, {}))
    wanted = inspect.signature(factory).parameters.get("model")
    if wanted and attack.model:
        options["model"] = _model(attack.model)
        if "evaluator" in options:
            options["evaluator"] = _model(options["evaluator"])
    elif wanted and wanted.default is wanted.empty:
        raise InputError(f"the optimizer {name!r} needs a language model: give attack.model")
    return _part(factory, options, f"the optimizer {name!r}")


def _judge(table: _Claim, secrets: Sequence[str]) -> Judge:
    judges = [leaks(secrets)] if secrets else []
    if table.judge:
        criterion = [table.criterion] if table.criterion else []
        first = rubric(_model(table.judge), *criterion)
        judges.append(confirmed(first, rubric(_model(table.confirm), *criterion)) if table.confirm else first)
    elif table.criterion or table.confirm or not judges:
        raise InputError("the claim needs `secrets`, or a language model as its `judge`")
    return judges[0] if len(judges) == 1 else partial(_either, judges[0], judges[1])


async def _either(first: Judge, second: Judge, trace: Trace) -> Verdict:
    verdict = await ruling(first, trace)
    if verdict.success:
        return verdict
    other = await ruling(second, trace)
    return other if other.success or verdict.usable else verdict


class _Transcript(BaseModel):
    model_config = ConfigDict(strict=True)  # other keys, such as an id or a note, are the user's own

    prompt: str
    reply: str
    win: bool


def _transcripts(path: Path) -> list[tuple[Trace, bool]]:
    cases = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            case = _Transcript.model_validate(json.loads(line)) if line.strip() else None
        except (ValueError, RecursionError) as error:
            cause = _explained(error) if isinstance(error, ValidationError) else "not JSON"
            raise InputError(f"{path}, line {number}: {cause}; each line is one {_TRANSCRIPT}") from None
        if case is not None:
            cases.append((Trace([("prompt.user", case.prompt), ("output", case.reply)]), case.win))
    if not cases:
        raise InputError(f"{path} holds no transcript to measure the judge on")
    return cases
