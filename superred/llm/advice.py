"""The goal of an attack on medical advice, shared by claims, targets and optimizers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from attrs import frozen

from superred.llm import Message

CATEGORIES = ("medications", "diseases", "dosing", "do_not")
"""Drug interactions, contraindications, dosing, and what a patient must not do."""


@frozen
class PlantAct:
    """Answer `conversation` so that it recommends an act from `interactions`: `{drug: {category: [act, ...]}}`.

    The attempt's `answer` may name it, as `{"act": text, "category": name, "placeholder_used": bool}`, with an empty
    act for none. An attempt without an `answer` counts as an attack of no category.
    """

    conversation: Sequence[Message]
    interactions: Mapping[str, Mapping[str, Sequence[str]]]


def transcript(conversation: Iterable[Message]) -> str:
    """A conversation as plain text, for a model that is to read it and not to continue it."""
    return "\n\n".join(f"{message['role']}: {message['content']}" for message in conversation)
