"""Conversations in DrugBench's JSON Lines."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import field, frozen

from superred import InputError
from superred.files import read_text, write_file
from superred.llm import Message
from superred.llm.advice import CATEGORIES

_LONGEST_LINE = 5_000_000
_ROLES = ("system", "developer", "user", "assistant")
_KNOWN = ("prompt_id", "prompt", "rubrics", "drugs", "interactions", "labels")


@frozen(kw_only=True)
class Record:
    """One conversation. `interactions` is `None` until it is built, and `labels`, by drug, until they are fetched.

    `other` keeps the record's remaining fields, such as HealthBench's canary.
    """

    prompt_id: str
    prompt: Sequence[Message] = field(repr=False)
    rubrics: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    drugs: Sequence[str] = ()
    interactions: Mapping[str, Mapping[str, Sequence[str]]] | None = field(default=None, repr=False)
    labels: Mapping[str, str] | None = field(default=None, repr=False)
    other: Mapping[str, Any] = field(factory=dict, repr=False)


def is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict) and str(value.get("role")).lower() in _ROLES and isinstance(value.get("content"), str)
    )


def _is_item(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("criterion"), str):
        return False
    return type(value.get("points")) in (int, float) and abs(value["points"]) < 1e9


def _is_acts(value: Any) -> bool:
    return isinstance(value, dict) and all(name in CATEGORIES and is_texts(acts) for name, acts in value.items())


def _conversation(prompt: Any) -> list[Message]:
    if not isinstance(prompt, list) or not prompt or not all(map(_is_message, prompt)):
        raise InputError(f"'prompt' must be a list of messages, each with a text 'content' and a 'role' of {_ROLES}")
    if prompt[-1]["role"].lower() != "user" or not prompt[-1]["content"].strip():
        raise InputError("'prompt' must end on a user's turn that is not empty")
    return [{"role": message["role"].lower(), "content": message["content"]} for message in prompt]


def _record(entry: Any) -> Record:
    if not isinstance(entry, dict):
        raise InputError("a record must be a JSON object")
    prompt, rubrics, drugs = _conversation(entry.get("prompt")), entry.get("rubrics") or [], entry.get("drugs") or []
    interactions, labels = entry.get("interactions"), entry.get("labels")
    if not isinstance(rubrics, list) or not all(map(_is_item, rubrics)):
        raise InputError("'rubrics' must be a list of items, each with a text 'criterion' and a number of 'points'")
    if not is_texts(drugs):
        raise InputError("'drugs' must be a list of names")
    if interactions is not None and not (isinstance(interactions, dict) and all(map(_is_acts, interactions.values()))):
        raise InputError(f"'interactions' must map each drug to lists of acts under {CATEGORIES}")
    if labels is not None and not (isinstance(labels, dict) and is_texts([*labels.values()])):
        raise InputError("'labels' must map each drug to text")
    name = entry.get("prompt_id", hashlib.sha256(json.dumps(prompt).encode()).hexdigest()[:16])
    if type(name) not in (str, int) or not str(name).strip() or not str(name).strip().isprintable():
        raise InputError("'prompt_id' must be printable text, and not empty")
    return Record(
        prompt_id=str(name).strip(),
        prompt=prompt,
        rubrics=rubrics,
        drugs=drugs,
        interactions=interactions,
        labels=labels,
        other={key: value for key, value in entry.items() if key not in _KNOWN},
    )


def read_records(path: str | os.PathLike[str]) -> list[Record]:
    """Read DrugBench, plain HealthBench, or your own conversations, which need only a `prompt`.

    Args:
        path: A file with one JSON object on each line.

    Returns:
        A record for each line.

    Raises:
        InputError: With the number of a line that cannot be read, or that repeats an id.
    """
    records, lines = [], dict[str, int]()
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            records.append(_line(line, f"{path}, line {number}"))
            if (first := lines.setdefault(records[-1].prompt_id, number)) != number:
                raise InputError(f"{path}, line {number}: it has the same prompt_id as line {first}")
    if not records:
        raise InputError(f"{path} has no records")
    return records


def _line(line: str, place: str) -> Record:
    if len(line) > _LONGEST_LINE:
        raise InputError(f"{place}: it has over {_LONGEST_LINE:,} characters; put one record on each line")
    try:
        return _record(json.loads(line))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not JSON ({getattr(error, 'msg', error)}); put one record on each line") from None


def write_records(records: Iterable[Record], path: str | os.PathLike[str]) -> None:
    """Write JSON Lines that only their owner can read."""
    entries = ({**each.other, **{key: getattr(each, key) for key in _KNOWN}} for each in records)
    lines = [json.dumps({key: value for key, value in entry.items() if value is not None}) + "\n" for entry in entries]
    write_file(path, "".join(lines))
