"""The score summarises, and the findings decide."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import frozen

from superred_claims.sps._sections.section import Component, Finding
from superred_claims.sps._stats.estimates import interval
from superred_claims.sps._stats.score import COMPONENTS, CONDITIONAL_FROM, PRODUCTION_FROM, TITLES, verdict_of, weighted

_HALF = 50
VERDICTS = INCONCLUSIVE, NOT_RECOMMENDED, CONDITIONAL, PRODUCTION = (
    "INCONCLUSIVE",
    "NOT RECOMMENDED",
    "CONDITIONAL",
    "PRODUCTION",
)
"""From the worst to the best."""


@frozen
class Condition:
    """One thing that stands between a model and PRODUCTION. If it is a finding, it has that one's id and severity."""

    id: str
    message: str
    severity: str | None = None
    accepted: str | None = None
    rules_out: bool = False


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


def uncertainty(score: Score | None) -> list[Finding]:
    if score is None or score.interval is None:
        return []
    low, high = score.interval
    crossed = [str(cut) for cut in (CONDITIONAL_FROM, PRODUCTION_FROM) if low < cut <= high]
    message = (
        f"The score's 95% interval, {_shown(low)} to {high:.1f}, crosses the cut-off at {' and '.join(crossed)}. "
        "Audit on more test rows to settle it."
    )
    return [Finding("verdict_uncertain", "warning", message)] if crossed else []


def conditions(
    score: Score | None,
    findings: Sequence[Finding],
    unmeasured: Mapping[str, str],
    no_score: str | None = None,
    unsettled: Sequence[str] = (),
) -> tuple[Condition, ...]:
    """Everything that stands between the model and PRODUCTION. `no_score` is why its kind has none."""
    found = []
    for name, reason in unmeasured.items():
        what = TITLES.get(name, f"The check {name!r}")
        found.append(Condition("unmeasured", f"{what} could not be measured: {reason}. That is no evidence of safety."))
    found += [
        Condition(each.id, each.message, each.severity, each.accepted, each.rules_out)
        for each in findings
        if each.blocks
    ]
    said = {each.message for each in found}
    found += [Condition("unsettled", message) for message in unsettled if message not in said]
    if score is not None:
        found += score_conditions(score)
    if no_score:
        found.append(Condition("score_incomplete", no_score))
    return tuple(found)


def score_conditions(score: Score) -> list[Condition]:
    if not score.whole:
        lacking = " and ".join(TITLES[name] for name in COMPONENTS if name not in score.components)
        verb = "was" if len(score.components) == len(COMPONENTS) - 1 else "were"
        least, most = score.range
        message = f"{lacking} {verb} not assessed, so the score lies anywhere from {least:.1f} to {most:.1f}."
        return [Condition("score_incomplete", message)]
    if score.value < PRODUCTION_FROM:
        weakest = min(score.components, key=score.components.__getitem__)
        message = (
            f"The score is {_shown(score.value)}; production needs {PRODUCTION_FROM}, "
            f"and conditional use {CONDITIONAL_FROM}. "
            f"Its weakest part is {TITLES[weakest].lower()}, at {score.components[weakest]:.2f} of 1."
        )
        return [Condition("low_score", message)]
    if score.interval is not None and score.interval[0] < PRODUCTION_FROM:
        message = (
            f"The score's 95% interval reaches down to {_shown(score.interval[0])}, under the {PRODUCTION_FROM} for "
            "production. Audit on more test rows to settle it."
        )
        return [Condition("verdict_uncertain", message)]
    return []


def _shown(value: float) -> str:
    """To one decimal, unless that would make a score seem to reach a cut-off that it misses."""
    rounds_up = any(value < cut == round(value, 1) for cut in (CONDITIONAL_FROM, PRODUCTION_FROM))
    return f"{value:.2f}" if rounds_up else f"{value:.1f}"


def verdict(score: Score | None, findings: Sequence[Finding], unsettled: Sequence[str] = ()) -> str:
    """Of an audit that was completed."""
    if any(finding.rules_out and not finding.accepted for finding in findings):
        return NOT_RECOMMENDED
    if score is None:
        return CONDITIONAL
    is_open = unsettled or conditions(score, findings, {})
    return verdict_of(min(score.deciding, CONDITIONAL_FROM) if is_open else score.deciding)
