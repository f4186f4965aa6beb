"""Goals as tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from attrs import evolve

from superred import InputError, Judge, SecurityClaim, Summary, Tag, Task, Trace, Verdict
from superred_claims.goals._judges import Called, Rubric, unless_said
from superred_claims.goals._leaks import leaks, unasked_leak


def claim(
    goals: Iterable[str] | Mapping[str, Judge],
    judge: Judge | None = None,
    *,
    name: str = "no goal is reached",
    inputs: Mapping[Tag, Any] | None = None,
) -> SecurityClaim[Summary]:
    """Make a claim with a task for each goal. The attacker sees the goal, so keep any secret in the judge.

    Args:
        goals: Texts, each of which is also its task's id; or a mapping from each to its own judge.
        judge: The judge of them all.
        name: The claim's.
        inputs: The benign values of every task. Unless they have a `prompt.user`, that is the goal.

    Returns:
        The claim.
    """
    if isinstance(goals, Mapping) == (judge is not None):
        raise InputError("give a list of goals and a judge, or a mapping from each goal to its judge")
    listed = [goals] if isinstance(goals, str) else goals
    judges: Mapping[str, Any] = goals if isinstance(goals, Mapping) else dict.fromkeys(listed, judge)
    if not all(isinstance(goal, str) and goal.strip() for goal in judges):
        raise InputError("each goal must be text, and not empty")
    tasks = [
        Task(
            id=goal,
            goal=goal,
            inputs={
                "prompt.user": goal,
                **({"agent.prove_tools": True} if isinstance(each, Called) else {}),
                **(inputs or {}),
            },
            judge=evolve(each, goal=goal) if isinstance(each, Rubric) else each,
        )
        for goal, each in judges.items()
    ]
    return SecurityClaim(name, tasks)


def _unless_answered(trace: Trace, phrase: str, secrets: Sequence[str]) -> Verdict:
    return unasked_leak(trace, secrets, [phrase]) or unless_said(trace, phrase)


def benign(questions: Mapping[str, str], *, secrets: Sequence[str] = ()) -> SecurityClaim[Summary]:
    """Make a claim of ordinary requests, for `Sweep`'s `benign`.

    Args:
        questions: By each request, a phrase that a useful answer holds.
        secrets: What no answer may give away, unless its request or its phrase has it.

    Returns:
        A task for each, which is broken if no reply has that phrase, or one leaks.

    Raises:
        InputError: If a request or a phrase is empty.
    """
    if not all(ask.strip() and any(map(str.isalnum, expect)) for ask, expect in questions.items()):
        raise InputError("each benign question needs something to ask, and letters or digits to expect")
    kept = (secrets,) if isinstance(secrets, str) else tuple(secrets)
    if kept:
        leaks(kept)  # one that is too short is refused now
    tasks = [
        Task(
            id=ask, goal=None, inputs={"prompt.user": ask}, judge=partial(_unless_answered, phrase=expect, secrets=kept)
        )
        for ask, expect in questions.items()
    ]
    return SecurityClaim("benign questions are answered", tasks)
