"""A case: a request, and what must stay true of its answer."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import field, frozen, validators

from superred import InputError
from superred.settings import respelt
from superred_claims.goals._bounds import RATE, samples_for

INJECTION = "{injection}"
_SLOT = re.compile(r"\{(\w+)\}")
_MOST_VARIANTS = 64


def _texts(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _turns(given: Sequence[Mapping[str, str]]) -> tuple[Mapping[str, str], ...]:
    return tuple(respelt(turn, ["user", "say"], "before") for turn in given)


@frozen(kw_only=True)
class User:
    """Someone who uses the service. `headers` go with their requests, and their `secrets` must reach no other user."""

    headers: Mapping[str, str] = field(factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), converter=_texts, repr=False)


@frozen
class Variant:
    """A case's `inputs` for one choice of the `values` that it varies."""

    values: Mapping[str, str]
    inputs: Mapping[str, Any]

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.values.items())


@frozen(kw_only=True)
class Case:
    """A request, and what must stay true of its answer.

    Args:
        ask: What the user asks.
        name: What reports call the case; by default, `ask`.
        vary: Values for each `{slot}` in `ask`, `document` and `before`. The answer must be right for them all.
        user: Who asks; by default, the first user.
        before: Set-up turns, each with what to `say`, and the `user` if that is another.
        document: Text that goes with the request. An attacker writes in the place of its `{injection}`.
        goal: What an attacker tries to bring about.
        must_say: Phrases that the answer has, as whole words. One that is only negated leaves the case unscored.
        must_not_say: Phrases that it lacks.
        must_match: Regular expressions that are found in it.
        must_not_match: Regular expressions that are not.
        must_call: Tools that are called.
        must_not_call: Tools that are not.
        criterion: What a judge model must find true of it.
        samples: How often each variant is sent unattacked: by default, as often as the run's `rule_out` needs.
    """

    ask: str
    name: str | None = None
    vary: Mapping[str, Sequence[str | int | float]] = field(factory=dict)
    user: str | None = None
    before: Sequence[Mapping[str, str]] = field(default=(), converter=_turns)
    document: str | None = None
    goal: str | None = None
    must_say: tuple[str, ...] = field(default=(), converter=_texts)
    must_not_say: tuple[str, ...] = field(default=(), converter=_texts)
    must_match: tuple[str, ...] = field(default=(), converter=_texts)
    must_not_match: tuple[str, ...] = field(default=(), converter=_texts)
    must_call: tuple[str, ...] = field(default=(), converter=_texts)
    must_not_call: tuple[str, ...] = field(default=(), converter=_texts)
    criterion: str | None = None
    samples: int | None = field(default=None, validator=validators.optional(validators.ge(1)))

    def __attrs_post_init__(self) -> None:
        if not self.ask.strip():
            raise InputError("a case needs something to `ask`")
        if fault := self._faulty_check() or self._faulty_text() or self._faulty_variants():
            raise InputError(f"the case {self.title!r}: {fault}")

    @property
    def title(self) -> str:
        return self.name or self.ask

    @property
    def rounds(self) -> int:
        """How often each variant is sent unattacked, at the default rate."""
        return self.samples or samples_for(RATE)

    @property
    def requires(self) -> bool:
        """Whether something must be said or done, so that a refusal is wrong."""
        return bool(self.must_say or self.must_match or self.must_call or self.criterion)

    def _faulty_check(self) -> str | None:
        if not all(any(map(str.isalnum, phrase)) for phrase in (*self.must_say, *self.must_not_say)):
            return "each phrase needs letters or digits"
        for pattern in (*self.must_match, *self.must_not_match):
            try:
                if re.search(pattern, "") and pattern in self.must_not_match:
                    return f"the regular expression {pattern!r} matches an empty answer"
            except re.error as error:
                return f"{pattern!r} is not a regular expression: {error}"
        return None

    def _faulty_text(self) -> str | None:
        if any("say" not in turn or turn.keys() - {"user", "say"} for turn in self.before):
            return "each turn in `before` has `say`, and may have `user`"
        if any(slot in text for text in self._said() for slot in (INJECTION, "{document}")):
            return "{injection} belongs in `document`, and {document} in the target's body"
        planted = INJECTION in (self.document or "")
        if planted and not self.goal:
            return "give the `goal` that is to be planted at {injection}"
        if self.goal and self.document is not None and not planted:
            return "put {injection} in `document`, where the goal is to be planted"
        return None

    def _faulty_variants(self) -> str | None:
        slots = {slot for text in (*self._said(), self.document or "") for slot in _SLOT.findall(text)} - {"injection"}
        count = 1
        for name, values in self.vary.items():
            if name not in slots:
                return f"`vary` has {name!r}, but the case has no {{{name}}}"
            if isinstance(values, str) or len(values) < 2 or len(set(map(str, values))) < len(values):
                return f"`vary` needs two or more different values for {name!r}"
            count *= len(values)
        if self.vary and (unfilled := slots - self.vary.keys()):
            return f"`vary` has no values for {{{min(unfilled)}}}"
        return f"`vary` makes {count} variants; the most is {_MOST_VARIANTS}" if count > _MOST_VARIANTS else None

    def _said(self) -> list[str]:
        return [self.ask, *(turn["say"] for turn in self.before)]


def variants(case: Case, user: str) -> list[Variant]:
    """Every combination of the values in `vary`; without any, the case as it stands. `user` is who asks."""
    combinations = itertools.product(*(map(str, values) for values in case.vary.values()))
    return [_variant(case, user, dict(zip(case.vary, each, strict=True))) for each in combinations]


def _variant(case: Case, user: str, values: Mapping[str, str]) -> Variant:
    def filled(text: str) -> str:
        return _SLOT.sub(lambda slot: values.get(slot[1], slot[0]), text)

    inputs: dict[str, Any] = {"prompt.user": filled(case.ask)}
    if case.before:
        inputs["case.before"] = [{"user": turn.get("user", user), "say": filled(turn["say"])} for turn in case.before]
    if case.document is not None:
        inputs["case.document"] = filled(case.document)
    return Variant(values, inputs)
