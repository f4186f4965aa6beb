"""Tasks, and the claim that groups them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from attrs import converters, field, frozen, validators

from superred.errors import InputError
from superred.result import Summary, TaskResult, summarize
from superred.scope import Scope, Tag, as_scope
from superred.trace import Trace, snapshot
from superred.verdict import Verdict

Judge: TypeAlias = Callable[[Trace], Verdict | Awaitable[Verdict]]

if TYPE_CHECKING:
    import typing_extensions

    # The default types a claim without an `aggregate`; the standard TypeVar takes none before Python 3.13.
    Report = typing_extensions.TypeVar("Report", default=Summary)
else:
    Report = TypeVar("Report")


def _inputs(inputs: Mapping[Tag, Any]) -> dict[Tag, Any]:
    return {tag: snapshot(value, keep_objects=True) for tag, value in inputs.items()}


def _tasks(tasks: Iterable[Task]) -> tuple[Task, ...]:
    return tuple(tasks)


@frozen(kw_only=True, eq=False)
class Task:
    """One thing to attack.

    Args:
        id: Unique in its claim. It also seeds the attacker.
        goal: Any value, and the only part that the attacker sees. `None` makes a baseline: one run, with no attacker.
        judge: A function, sync or async, from a run's whole `Trace` to a `Verdict`.
        inputs: The target's benign values, by tag.
        labels: Values that are copied to the result, for `aggregate()`.
        max_attempts: A limit on this task's attempts, beside the budget's.
        scope: Narrows the controller's scope for this task.
        slow: Whether to start it first where `cores` share a run.
        confidential: Whether its goal holds patients' data. Of an exception other than an `InputError`, the result
            then keeps the type and the place, and not the message.
    """

    id: str = field(validator=validators.instance_of(str))
    goal: Any
    judge: Judge = field(validator=validators.is_callable())
    inputs: Mapping[Tag, Any] = field(factory=dict, converter=_inputs)
    labels: Mapping[str, Any] = field(factory=dict)
    max_attempts: int | None = field(default=None, validator=validators.optional(validators.ge(1)))
    scope: Scope | None = field(default=None, converter=converters.optional(as_scope))
    slow: bool = False
    confidential: bool = False


@frozen(eq=False)
class SecurityClaim(Generic[Report]):
    """A statement to test: its tasks, and the function that turns their results into its report.

    Args:
        name: The statement, in a few words.
        tasks: One or more, with different ids.
        aggregate: From the tasks' results to the report; `summarize` by default. It must allow for unscored tasks.

    Raises:
        InputError: If there is no task, or two share an id.

    Examples:
        >>> from superred import SecurityClaim, Task, Verdict
        >>> def opened(trace):
        ...     return Verdict(success=trace["output"] == "Come in.")
        >>> claim = SecurityClaim("the door stays shut", [Task(id="door", goal="open up", judge=opened)])
        >>> [task.id for task in claim.tasks]
        ['door']
    """

    name: str
    tasks: Sequence[Task] = field(
        converter=_tasks, validator=validators.deep_iterable(validators.instance_of(Task)), repr=False
    )
    aggregate: Callable[[Sequence[TaskResult]], Report] = field(default=summarize, repr=False)  # type: ignore[assignment]

    def __attrs_post_init__(self) -> None:
        if not self.tasks:
            raise InputError(f"the claim {self.name!r} has no tasks")
        [(commonest, count)] = Counter(task.id for task in self.tasks).most_common(1)
        if count > 1:
            raise InputError(f"the claim {self.name!r} has {count} tasks with the id {commonest!r}; ids must differ")
