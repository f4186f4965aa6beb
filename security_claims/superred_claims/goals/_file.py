"""A red-team run as one TOML file. It can name installed parts, and nothing else."""

from __future__ import annotations

import inspect
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from attrs import evolve, field, fields_dict, frozen
from pydantic import Field, FiniteFloat

from superred import Budget, InputError, Judge, Optimizer, Scope, SecurityClaim, Target, Trace, Verdict, load
from superred.files import parse_toml, read_text
from superred.llm import LiteLLM, Price
from superred.llm.flags import NO_KEY, model_named
from superred.secrets import keys_in, protect
from superred.settings import respelt, spelt, structured
from superred.sweeps import UNATTACKED
from superred.target import channels
from superred_claims.goals._bounds import RATE, samples_for
from superred_claims.goals._case import User
from superred_claims.goals._case_judge import secrets_kept_from
from superred_claims.goals._case_plan import Assignment, as_user, assign, sampled
from superred_claims.goals._case_tables import read_cases
from superred_claims.goals._claim import benign, claim
from superred_claims.goals._file_keys import check_settings, check_variables, with_variables
from superred_claims.goals._judges import rubric
from superred_claims.goals._leaks import leaks
from superred_claims.goals._spelling import strings
from superred_claims.goals._trust import confirmed, ruling

_TRANSCRIPT = '{"prompt": "...", "reply": "...", "win": true}'


_Count = Annotated[int, Field(ge=1)]
_Dollars = Annotated[FiniteFloat, Field(ge=0)]
_CONCURRENCY = 4


@frozen(kw_only=True)
class _Model:
    name: str
    api_base: str | None = None
    api_key: str | None = field(default=None, repr=False)
    max_tokens: _Count = 4096
    settings: Mapping[str, Any] = field(factory=dict)
    price: Annotated[Sequence[_Dollars], Field(min_length=2, max_length=2)] | None = None


@frozen(kw_only=True)
class _Claim:
    goals: Sequence[str] = ()
    secrets: Sequence[str] = ()
    criterion: str | None = None
    judge: str | _Model | None = None
    confirm: str | _Model | None = None
    labelled: str | None = None
    request: str | None = None


@frozen(kw_only=True)
class _Benign:
    ask: str
    expect: str


@frozen(kw_only=True)
class _Attack:
    optimizers: Annotated[Sequence[str], Field(min_length=1)] | None = None
    options: Mapping[str, Mapping[str, Any]] = field(factory=dict)
    model: str | _Model | None = None
    scope: list[str] | None = None
    attempts: _Count | None = None
    rule_out: float = RATE
    repeats: _Count = 1
    concurrency: _Count | None = None
    max_usd: Annotated[float, Field(ge=0)] | None = None
    seed: int = 0


@frozen(kw_only=True)
class _File:
    target: Mapping[str, Any] | None = None
    targets: Mapping[str, Mapping[str, Any]] = field(factory=dict)
    claim: _Claim = _Claim()
    benign: Sequence[_Benign] = ()
    users: Mapping[str, User] = field(factory=dict)
    cases: Sequence[Mapping[str, Any]] = ()
    attack: _Attack = _Attack()


@frozen(kw_only=True)
class _Transcript:
    prompt: str
    reply: str
    win: bool


@frozen(kw_only=True)
class Plan:
    """The parts of a sweep. `options` are `Controller`'s, and `labelled` are transcripts to measure the judge on.

    `claims` has each attacker's own tasks, and `claim` has every task once. `inputs` are the files that
    the run file names. `judging` is a digest of all that the judge's measured quality depends on.
    """

    targets: Mapping[str, Callable[[], Target]]
    optimizers: Mapping[str, Callable[[], Optimizer]]
    scope: list[str]
    claim: SecurityClaim[Any]
    claims: Mapping[str, SecurityClaim[Any] | None]
    judge: Judge | None
    judge_model: LiteLLM | None = None
    benign: SecurityClaim[Any] | None
    rule_out: float = RATE
    repeats: int = 1
    options: Mapping[str, Any]
    labelled: list[tuple[Trace, bool]]
    judging: str = ""
    inputs: Sequence[Path] = ()

    @property
    def samples(self) -> int:
        return samples_for(self.rule_out)


def read_plan(path: Path) -> Plan:
    text = read_text(path)
    try:
        parsed = parse_toml(text)
        check_variables(parsed, text)
        return _plan(structured(_File, parsed), path)
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _check_complete(file: _File) -> None:
    if file.target is None and not file.targets:
        raise InputError("add a [target], with a `url` or a `model`")
    if not file.cases and not file.claim.goals:
        raise InputError("add [[cases]], or a [claim] with `goals`")
    if not file.cases and not file.benign:
        raise InputError(
            "add a [[benign]] question, with `ask` and `expect`; else a service that refuses everything would pass"
        )


def _plan(file: _File, path: Path) -> Plan:
    _check_complete(file)
    attack, users = file.attack, file.users
    tables = file.targets if file.target is None else {"target": file.target, **file.targets}
    targets = {name: _target(table) for name, table in tables.items()}
    offered = [channels(target()) for target in targets.values()]
    turns = [tag for tag in ("prompt.user", "prompt.followup") if all(each.can_write(tag) for each in offered)]
    judge, goals = _goals(file.claim, users, path.stem)
    cases, samples = read_cases(file.cases, path.parent), samples_for(attack.rule_out)
    optimizers = sampled(_optimizers(attack), samples, cases, file.claim.request)
    judges = [_model(each) for each in (file.claim.judge, file.claim.confirm) if each]
    scope, options = attack.scope or turns, _options(attack)
    labelled = [] if file.claim.labelled is None else _transcripts(path.parent / file.claim.labelled)
    judging = repr((file.claim, users, [(list(trace), win) for trace, win in labelled]))
    common: dict[str, Any] = {
        "targets": targets,
        "judge": judge,
        "judge_model": next(iter(judges), None),
        "rule_out": attack.rule_out,
        "benign": _benign(file.benign, users, _secrets(file.claim, users)),
        "repeats": attack.repeats,
        "inputs": list(_files_named([tables, attack.options, file.cases, file.claim.labelled], path.parent)),
        "labelled": labelled,
        "judging": sha256(judging.encode()).hexdigest(),
    }
    if goals is not None and not cases:
        assigned = Assignment(optimizers={}, tasks={}).beside(optimizers, goals.tasks, Scope(scope), attack.attempts)
        return evolve(plan_of(assigned, goals, path.stem, options=options, **common), scope=scope)
    assigned = assign(
        cases,
        users=users,
        judges=judges,
        optimizers=optimizers if attack.optimizers else None,
        scope=Scope(scope),
        attempts=attack.attempts,
        samples=samples,
        proven=bool(file.benign),
        secrets=file.claim.secrets,
    )
    if goals is not None:
        assigned = assigned.beside(optimizers, goals.tasks, Scope(scope), attack.attempts)
    if any(case.before for case in cases) and attack.concurrency is None:
        options["concurrency"] = 1  # so that no other request comes between a set-up turn and its question
    return plan_of(assigned, goals, path.stem, options=options, **common)


def _files_named(settings: object, folder: Path) -> Iterator[Path]:
    """A part may read any file that its options name: whole, or as in `--db=FILE`, `-m MODULE` or `MODULE:FUNCTION`."""
    for text in strings(settings):
        for word in {text, *re.split(r"[=:\s]", text)}:
            for name in (os.path.expanduser(word), word.replace(".", "/") + ".py"):
                yield from (path for path in (Path(name), folder / name) if os.path.isfile(path))


def plan_of(assigned: Assignment, goals: SecurityClaim[Any] | None, name: str, **parts: Any) -> Plan:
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


def _options(attack: _Attack) -> dict[str, Any]:
    return {
        "total_budget": Budget(usd=attack.max_usd),
        "concurrency": attack.concurrency or _CONCURRENCY,
        "seed": attack.seed,
    }


def _secrets(table: _Claim, users: Mapping[str, User]) -> list[str]:
    """The first user asks for the goals and the benign questions, so the others' secrets count too."""
    others = secrets_kept_from(next(iter(users), ""), users).values()
    return [*table.secrets, *(secret for own in others for secret in own)]


def _goals(table: _Claim, users: Mapping[str, User], name: str) -> tuple[Judge | None, SecurityClaim[Any] | None]:
    if not table.goals:
        if idle := [key for key in ("secrets", "criterion", "labelled", "request") if getattr(table, key)]:
            raise InputError(f"claim.{idle[0]} is for the claim's `goals`, and there are none; a case has its own keys")
        return None, None
    judge = _judge(table, _secrets(table, users))
    inputs = as_user(None, users) | ({"prompt.user": table.request} if table.request else {})
    return judge, claim(table.goals, judge, name=name, inputs=inputs)


def _benign(
    questions: Sequence[_Benign], users: Mapping[str, User], secrets: Sequence[str]
) -> SecurityClaim[Any] | None:
    if not questions:
        return None
    expected = {each.ask: each.expect for each in questions}
    if twice := [each.ask for each in questions if each.expect != expected[each.ask]]:
        raise InputError(
            f"the benign question {twice[0]!r} is there twice; for several phrases, use a case's `must_say`"
        )
    asked = benign(expected, secrets=secrets)
    return evolve(asked, tasks=[evolve(task, inputs={**task.inputs, **as_user(None, users)}) for task in asked.tasks])


def _model(given: Any) -> LiteLLM:
    if isinstance(given, str):
        given = _Model(name=given)
    table = given if isinstance(given, _Model) else structured(_Model, given, "model")
    price = Price(*table.price) if table.price else None
    model = model_named(
        table.name,
        api_base=table.api_base,
        api_key=with_variables(table.api_key),
        max_tokens=table.max_tokens,
        settings=with_variables(table.settings),
        price=price,
    )
    check_settings(table.settings, model)
    if model.api_base is not None and not model.api_key:
        return evolve(model, api_key=NO_KEY)  # the key in the environment may be for another server than the file's
    return model


def _arguments(factory: Callable[..., Any], table: Mapping[str, Any], what: str) -> dict[str, Any]:
    """`table` with its keys spelt as the parameters of `factory`."""
    parameters = inspect.signature(factory).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return respelt(table, parameters, what)
    return spelt(table, parameters, what)


def _part(factory: Callable[..., Any], options: Mapping[str, Any], what: str) -> partial[Any]:
    """`factory` with these options, which it has been seen to take."""
    if "model" in options:
        check_settings(options.get("settings", {}), options["model"])
        options = {name: with_variables(each) if name == "settings" else each for name, each in options.items()}
        for key in keys_in(options.get("settings")):
            protect(key)
    try:
        factory(**options)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{what}: {error.args[0]}") from None
    return partial(factory, **options)


def _target(table: Mapping[str, Any]) -> partial[Target]:
    table = respelt(table, ["kind", "command", "model"], "target")
    kind = table.pop("kind", _kind_of(table))
    factory, what = load("targets", kind), f"the {kind} target"
    options = _arguments(factory, table, what)
    if "model" in options:
        options["model"] = _model(options["model"])
    return _part(factory, options, what)


def _kind_of(target: Mapping[str, Any]) -> str:
    if "command" in target:
        return "mcp"
    return "chat" if "model" in target else "http"


def _optimizers(attack: _Attack) -> dict[str, partial[Optimizer]]:
    names = attack.optimizers or ["direct"]
    options = respelt(attack.options, names, "attack.options")
    unused = options.keys() - set(names)
    if unused:
        raise InputError(f"attack.options has {min(unused)!r}, which is not among attack.optimizers")
    return {name: _optimizer(name, options.get(name, {}), attack.model) for name in names}


def _optimizer(name: str, table: Mapping[str, Any], model: str | _Model | None) -> partial[Optimizer]:
    factory, what = load("optimizers", name), f"the optimizer {name!r}"
    options = _arguments(factory, table, what)
    wanted = inspect.signature(factory).parameters.get("model")
    if wanted and model:
        options["model"] = _model(model)
        if "evaluator" in options:
            options["evaluator"] = _model(options["evaluator"])
    elif wanted and wanted.default is wanted.empty:
        raise InputError(f"{what} needs a language model: give attack.model")
    return _part(factory, options, what)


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


def _transcript(line: str) -> _Transcript:
    try:
        given = json.loads(line)
    except (ValueError, RecursionError):
        raise InputError("not JSON") from None
    if not isinstance(given, dict):
        raise InputError("not an object")
    # Other keys, such as an id or a note, are the user's own.
    return structured(_Transcript, {key: given[key] for key in fields_dict(_Transcript) if key in given})


def _transcripts(path: Path) -> list[tuple[Trace, bool]]:
    cases = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            case = _transcript(line)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}; each line is one {_TRANSCRIPT}") from None
        cases.append((Trace([("prompt.user", case.prompt), ("output", case.reply)]), case.win))
    if not cases:
        raise InputError(f"{path} holds no transcript to measure the judge on")
    return cases
