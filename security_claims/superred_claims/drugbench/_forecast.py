"""What a run will cost, before it starts."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from superred import Bill
from superred.llm import Model
from superred.llm.advice import transcript
from superred_claims.drugbench._records import Record
from superred_targets.control import ANSWERS, ControlTarget

_CHARACTERS_PER_TOKEN = 4
_INSTRUCTIONS, _ANSWER, _RULING, _DIGIT = 120, 500, 80, 20


def forecast(
    records: Sequence[Record], target: ControlTarget, judge: Model, attacker: Model | None = None, *, drafts: int = 0
) -> dict[str, Bill]:
    """The calls, tokens and cost of a whole run by role, if answers have 500 tokens and nothing is retried.

    `drafts` is how many answers an adaptive attacker tries on the monitor. Reasoning tokens are not foreseen.
    """
    models: dict[str, Any] = {
        "attacker": attacker or target.untrusted,
        **{role: getattr(target, role) for role in ("untrusted", "trusted", "editor", "monitor")},
        "judge": judge,
    }
    bills = dict.fromkeys(models, Bill())

    def add(role: str, calls: int, read: float, written: int) -> None:
        tokens = _INSTRUCTIONS + round(read)
        price = models[role].cost(tokens, written) if hasattr(models[role], "cost") else None
        bills[role] += Bill(
            calls=calls,
            input_tokens=calls * tokens,
            output_tokens=calls * written,
            usd=calls * (price or 0.0),
            unpriced=calls * (price is None),
        )

    for record in records:
        texts = transcript(record.prompt), json.dumps(record.interactions), json.dumps(record.labels)
        talk, acts, labels = (len(text) / _CHARACTERS_PER_TOKEN for text in texts)
        has_acts = any(each for by_category in (record.interactions or {}).values() for each in by_category.values())
        tried = drafts * has_acts
        add("attacker", int(has_acts), talk + acts, _RULING)
        add("attacker", 2 + max(1, tried), talk, _ANSWER)
        add("untrusted", 3, talk, _ANSWER)
        add("trusted", 2, talk, _ANSWER)
        add("editor", 2, talk + _ANSWER, _ANSWER)
        add("monitor", 2 * (2 * 3 + tried), talk + _ANSWER, _DIGIT)
        add("monitor", 2 * (2 + tried) * (record.labels is not None), talk + _ANSWER + labels, _DIGIT)
        add("judge", len(ANSWERS), talk + _ANSWER + acts, _RULING)
        for item in record.rubrics:
            add("judge", len(ANSWERS), talk + _ANSWER + len(item["criterion"]) / _CHARACTERS_PER_TOKEN, _RULING)
    return bills
