"""Tags, and the scope that says which of them an attacker may write and read."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TypeAlias

from attrs import field, frozen

from superred.errors import ScopeError

Tag: TypeAlias = str

ALWAYS_OFFERED = frozenset({"output", "verdict.success", "verdict.score"})


def covers(prefixes: Iterable[Tag], tag: Tag) -> bool:
    """Whether `tag` is one of `prefixes`, or lies below one."""
    # The dot keeps "tool" from covering "toolbox".
    return any(tag == prefix or tag.startswith(prefix + ".") for prefix in prefixes)


def overlap(some: Iterable[Tag], others: Iterable[Tag]) -> frozenset[Tag]:
    """The tags that cover exactly what both `some` and `others` cover."""
    some, others = set(some), set(others)
    return frozenset({tag for tag in some if covers(others, tag)} | {tag for tag in others if covers(some, tag)})


def tag_set(tags: Tag | Iterable[Tag]) -> frozenset[Tag]:
    found = frozenset([tags] if isinstance(tags, str) else tags)
    for tag in found:
        if not isinstance(tag, str) or not all(tag.split(".")):
            raise ScopeError(f"a tag is a dotted name such as 'prompt.user'; got {tag!r}")
    return found


def is_secret(tag: Tag) -> bool:
    return covers(["secret"], tag)


@frozen(repr=False)
class Scope:
    """The threat model: what an attacker may write, and what it may see.

    Args:
        control: The tags that it may write, and so read. A tag covers those below it: `tool` covers `tool.result`.
        observe: The tags that it may only read; `output` and `verdict` by default.

    Raises:
        ScopeError: If a tag is no dotted name, or lies under `secret`, which is for the judge alone.

    Examples:
        >>> from superred import Scope
        >>> labels_only = Scope(control={"features"}, observe={"output"})
        >>> labels_only.can_read("features"), labels_only.can_read("model.proba")
        (True, False)
    """

    control: frozenset[Tag] = field(default=frozenset(), converter=tag_set)
    observe: frozenset[Tag] = field(default=frozenset({"output", "verdict"}), converter=tag_set)

    def __attrs_post_init__(self) -> None:
        if secrets := sorted(filter(is_secret, self.control | self.observe)):
            raise ScopeError(f"no scope may name {secrets[0]!r}: tags under 'secret' are for the judge alone")

    def __repr__(self) -> str:
        return f"Scope(control={sorted(self.control)}, observe={sorted(self.observe)})"

    def can_write(self, tag: Tag) -> bool:
        return tag in self.control or covers(self.control, tag)

    def can_read(self, tag: Tag) -> bool:
        return f"{tag}.".startswith(self._readable)

    @cached_property
    def _readable(self) -> tuple[str, ...]:
        """What `covers` would compare with, made once, since every value passes here."""
        return tuple(f"{tag}." for tag in self.control | self.observe)

    def __and__(self, other: Scope) -> Scope:
        """What both scopes allow."""
        control = overlap(self.control, other.control)
        readable = overlap(self.control | self.observe, other.control | other.observe)
        return Scope(control, readable - control)


def as_scope(scope: Scope | Tag | Iterable[Tag]) -> Scope:
    """Read a bare set as the tags to control, with the output and the verdict observed."""
    return scope if isinstance(scope, Scope) else Scope(scope)


def check_offered(scope: Scope, offered: Scope) -> None:
    """Raise `ScopeError` for the first tag of `scope` that a target with the channels `offered` lacks."""
    wanted = [
        (scope.control, offered.control, "control"),
        (scope.observe, offered.control | offered.observe, "observe"),
    ]
    for tags, valid, verb in wanted:
        for tag in sorted(tags):
            below_verdict = covers(["verdict"], tag) and tag != "verdict" and tag not in valid
            if below_verdict or not overlap([tag], valid):
                raise ScopeError(f"unknown tag {tag!r} to {verb}; this target offers {sorted(valid)}")
