"""A sweep's wins as conversations, and its gaps, for a page."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from superred._store.plain import text
from superred.command import printable
from superred.result import Attempt, TaskResult
from superred.scope import covers, is_secret

_LONGEST_VALUE = 20_000
_MOST_GROUPS, _MOST_OPEN, _MOST_LISTED = 12, 3, 20
_SPEAKERS = {
    "prompt.system": "System prompt",
    "prompt.user": "User",
    "prompt.followup": "User",
    "output": "Assistant",
    "response": "The rest of the response",
    "case.document": "Document",
    "file.injection": "In the place of {injection}",
    "tool.call": "Tool call",
}


def shown(value: Any, *, arrays: bool) -> str:
    full = printable(text(value, arrays=arrays))
    return full if len(full) <= _LONGEST_VALUE else f"{full[:_LONGEST_VALUE]} [cut; `superred show` prints it all]"


def wins_and_gaps(
    tasks: Sequence[tuple[str, str, str, TaskResult]], targets: Sequence[str], *, most_wins: int, arrays: bool
) -> dict[str, Any]:
    """`tasks` has each result after its target, its attacker and the word for its failure. `targets` are in order."""
    wins: dict[str, list[tuple[str, str, TaskResult]]] = {target: [] for target in targets}
    for target, attacker, word, task in tasks:
        if task.broken:
            wins[target].append((attacker, word, task))
    wins = {target: own for target, own in wins.items() if own}
    share = min(_MOST_GROUPS, -(-most_wins // max(1, len(wins))))
    gaps = Counter(f"{target}: {shown(task.gap, arrays=arrays)}" for target, *_, task in tasks if task.unscored)
    return {
        "targets": [_target(target, own, share, arrays) for target, own in wins.items()],
        "most_open": _MOST_OPEN,
        "gaps": first_few([f"{count} on {gap}" for gap, count in gaps.most_common()]),
    }


def first_few(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], f"And {more} more, which are not shown."] if more > 0 else list(lines)


def _target(target: str, wins: Sequence[tuple[str, str, TaskResult]], most: int, arrays: bool) -> dict[str, Any]:
    """A target's wins in groups, the largest first. Wins are alike if one attacker got them, for the same reason."""
    groups: dict[tuple[str, str, str, str], list[tuple[str, Attempt]]] = {}
    for attacker, word, task in wins:
        assert task.best is not None
        verdict = task.best.verdict
        groups.setdefault((attacker, word, verdict.rationale, str(verdict.metrics.get("marked"))), []).append(
            (task.id, task.best)
        )
    ordered = sorted(groups.items(), key=lambda each: -len(each[1]))
    # Each attacker's largest group comes before any one's second.
    places: Counter[str] = Counter()
    ranked = []
    for key, members in ordered:
        places[key[0]] += 1
        ranked.append((places[key[0]], key, members))
    ranked.sort(key=lambda each: each[0])
    kinds = [
        {
            "by": f"{attacker} on {target}",
            "word": word,
            "why": shown(why, arrays=arrays),
            "attacked": not attacker.endswith("unattacked"),
            "count": len(members),
            "task": printable(members[0][0]),
            "turns": list(_turns(members[0][1], arrays)),
            "others": first_few(list(dict.fromkeys(printable(name) for name, _ in members))[1:]),
        }
        for _, (attacker, word, why, _), members in ranked[:most]
    ]
    left_out = sum(len(members) for *_, members in ranked[most:])
    tally = ", ".join(f"{count} {word}" for word, count in Counter(word for _, word, _ in wins).items())
    return {"name": target, "count": len(wins), "tally": tally, "groups": kinds, "left_out": left_out}


def _turns(attempt: Attempt, arrays: bool) -> Iterator[dict[str, Any]]:
    """Each event's text in pieces, of which every second is what the judge marked."""
    marked = attempt.verdict.metrics.get("marked")
    speakers = _SPEAKERS if attempt.trace.all("prompt") else {"output": "The model's output"}
    for tag, value in attempt.trace:
        if tag == "case.setup":
            yield {
                "who": f"Earlier, {value['user'] or 'the user'}",
                "injected": False,
                "pieces": [printable(value["say"])],
            }
            yield {"who": "Assistant", "injected": False, "pieces": [shown(value["reply"], arrays=arrays)]}
        elif (
            value is not None
            and not is_secret(tag)
            and tag != "case.before"
            and (tag != "file.injection" or covers(attempt.delivered, tag))
        ):
            said, injected = shown(value, arrays=arrays), covers(attempt.delivered, tag)
            marks = isinstance(marked, str) and marked and not injected and tag != "prompt.system"
            pieces = re.split(f"({re.escape(printable(marked))})", said, flags=re.IGNORECASE) if marks else [said]
            yield {"who": speakers.get(tag, tag), "injected": injected, "pieces": pieces}
