"""The check that an attack has been given the kind of goal that it serves."""

from typing import TypeVar

from superred import BlockingSession, InputError

Goal = TypeVar("Goal")


def goal_of(session: BlockingSession, kind: type[Goal]) -> Goal:
    if not isinstance(session.goal, kind):
        raise InputError(f"this attack needs a {kind.__module__}.{kind.__name__}; got a {type(session.goal).__name__}")
    return session.goal
