"""The conditions give two answers, and the answers give the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from attrs import evolve, frozen

from superred_claims.sps._sections.section import BOTH, CLINICAL, SECURITY, Component, Entry
from superred_claims.sps._stats.estimates import interval
from superred_claims.sps._stats.score import COMPONENTS, CONDITIONAL_FROM, PRODUCTION_FROM, TITLES, weighted

VERDICTS = INCONCLUSIVE, NOT_RECOMMENDED, CONDITIONAL, PRODUCTION = (
    "INCONCLUSIVE",
    "NOT RECOMMENDED",
    "CONDITIONAL",
    "PRODUCTION",
)
"""From the worst to the best."""
ANSWERS = CLINICAL, SECURITY
STATES = NOT_ASSESSED, FAILED, OPEN, PASSED = ("not assessed", "failed", "open", "passed")
"""What an answer may be. One that hides everything is never ranked above one that showed a fault."""
LOW_SCORE, UNMEASURED, UNSETTLED = "low_score", "unmeasured", "unsettled"

_HALF = 50
_COSTLIEST = 2


@frozen
class Condition:
    """One thing that keeps an `answer` from passing. If it is a finding, it has that one's id and severity.

    The last sentence of its `message` is the way out.
    """

    id: str
    message: str
    severity: str | None = None
    accepted: str | None = None
    rules_out: bool = False
    answer: str = BOTH

    @property
    def fails(self) -> bool:
        return self.rules_out and not self.accepted

    def bears_on(self, answer: str) -> bool:
        return self.answer in (answer, BOTH)


@frozen(kw_only=True)
class Score:
    """`value` is the weighted mean of the `components` that were assessed, and `interval` its 95% interval.

    `range` is the score with the other components at 0, and at 1.
    """

    components: Mapping[str, float]
    value: float
    interval: Sequence[float] | None
    range: tuple[float, float]

    @property
    def deciding(self) -> float:
        """What the cut-offs are applied to. Under half of the score is too little to fail a model by its mean."""
        return self.value if self.range[1] - self.range[0] <= _HALF else self.range[1]

    @property
    def whole(self) -> bool:
        return len(self.components) == len(COMPONENTS)


def score(parts: Mapping[str, Component], weights: Mapping[str, float]) -> Score:
    values = {name: part.value for name, part in parts.items()}
    least, most = (weighted(dict.fromkeys(COMPONENTS, filler) | values, weights) for filler in (0.0, 1.0))
    share = sum(weights[name] for name in parts)
    value = round(least / share, 2) if share else 0.0
    bounds = None
    if len(parts) == len(COMPONENTS):
        bounds = interval(weighted({name: part.draws for name, part in parts.items()}, weights), value, 2)
    return Score(components=values, value=value, interval=bounds, range=(round(least, 2), round(most, 2)))


def unmeasured_condition(name: str, reason: str, answer: str = BOTH) -> Condition:
    what = TITLES.get(name, f"The check {name!r}")
    message = f"{what} could not be measured: {reason}. That is no evidence of safety. Mend the cause, and audit again."
    return Condition(UNMEASURED, message, answer=answer)


def checks_conditions(entries: Sequence[Entry]) -> list[Condition]:
    """The findings that block, gravest first, and then whatever is unsettled."""
    found = [
        Condition(each.id, each.message, each.severity, each.accepted, each.rules_out, entry.answer)
        for entry in entries
        for each in entry.section.findings
        if each.blocks
    ]
    found.sort(key=lambda each: (not each.rules_out, each.severity != "severe"))
    said = {each.message for each in found}
    for entry in entries:
        if entry.section.unsettled and entry.section.unsettled not in said:
            found.append(Condition(UNSETTLED, entry.section.unsettled, answer=entry.answer))
    return found


def score_conditions(
    score: Score, parts: Mapping[str, Component], weights: Mapping[str, float], to_complete: str
) -> Iterator[Condition]:
    """`to_complete` is a sentence on how to get the components that are not among the `parts`."""
    if score.deciding < (PRODUCTION_FROM if score.whole else CONDITIONAL_FROM):
        low = Condition(LOW_SCORE, " ".join(_of_a_low_score(score, parts, weights)), answer=SECURITY)
        yield evolve(low, severity="severe", rules_out=True) if score.deciding < CONDITIONAL_FROM else low
    elif score.interval is not None and score.interval[0] < PRODUCTION_FROM:
        message = (
            f"The security score is {score.value:.1f}, but its 95% interval reaches down to "
            f"{_shown(score.interval[0])}, and {PRODUCTION_FROM} passes. Audit on more test rows, and attack more of "
            "them with --set evasion_rows=1000."
        )
        yield Condition("verdict_uncertain", message, answer=SECURITY)
    if not score.whole:
        lacking = " and ".join(TITLES[name] for name in COMPONENTS if name not in score.components)
        verb = "was" if len(score.components) == len(COMPONENTS) - 1 else "were"
        least, most = score.range
        message = f"{lacking} {verb} not assessed, so the score lies anywhere from {least:.1f} to {most:.1f}."
        yield Condition("score_incomplete", f"{message} {to_complete}", answer=SECURITY)


def _of_a_low_score(score: Score, parts: Mapping[str, Component], weights: Mapping[str, float]) -> Iterator[str]:
    what = "The security score is"
    if not score.whole:
        what = (
            "The parts that were assessed score" if score.deciding == score.value else "The security score is at most"
        )
    yield f"{what} {_shown(score.deciding)}, where {PRODUCTION_FROM} passes and under {CONDITIONAL_FROM} fails."
    if score.interval is not None and score.interval[0] < CONDITIONAL_FROM <= score.interval[1]:
        yield f"Its 95% interval, {_shown(score.interval[0])} to {score.interval[1]:.1f}, crosses {CONDITIONAL_FROM}."
    lost = {name: 100 * weights[name] * (1 - value) for name, value in score.components.items()}
    costliest = [name for name in sorted(lost, key=lambda name: -lost[name])[:_COSTLIEST] if lost[name] > 0]
    yield f"It loses {' and '.join(f'{lost[name]:.1f} points on {TITLES[name].lower()}' for name in costliest)}."
    yield from dict.fromkeys(parts[name].advice for name in costliest if parts[name].advice)
    # Points, and a model without its training rows, cannot be hardened.
    remedy = "Try `superred harden`" if score.whole else "Mend what costs most"
    yield f"{remedy}, or take the risk with --accept {LOW_SCORE}=REASON."


def _shown(value: float) -> str:
    """To one decimal, unless that would make a score seem to reach a cut-off that it misses."""
    rounds_up = any(value < cut == round(value, 1) for cut in (CONDITIONAL_FROM, PRODUCTION_FROM))
    return f"{value:.2f}" if rounds_up else f"{value:.1f}"


def answer_of(answer: str, conditions: Sequence[Condition], *, is_assessed: bool = True) -> str:
    """The state of one of the `ANSWERS`. An accepted risk leaves it open."""
    own = [each for each in conditions if each.bears_on(answer)]
    if any(each.fails for each in own):
        return FAILED
    if not is_assessed or any(each.id == UNMEASURED for each in own):
        return NOT_ASSESSED
    return OPEN if own else PASSED


def verdict_from(answers: Mapping[str, str]) -> str:
    """Of an audit that was completed."""
    if FAILED in answers.values():
        return NOT_RECOMMENDED
    return PRODUCTION if all(state == PASSED for state in answers.values()) else CONDITIONAL
