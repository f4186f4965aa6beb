"""What a check gives back. It is all data: the terminal, the page, the JSON and `compare` each lay it out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from attrs import asdict, converters, field, frozen, validators

from superred.command import figure, span
from superred_claims.sps._pages.plots import Picture, Plot

QUESTIONS = HELPS_PATIENTS, SOUND_EVIDENCE, SURVIVES_ERRORS, CAN_BE_ATTACKED, GIVES_PATIENTS_AWAY = (
    "Does it help patients?",
    "Can the test be trusted?",
    "What do wrong entries do?",
    "Can it be attacked?",
    "Does it give patients away?",
)
"""Under which the first page groups the checks."""
OTHER_QUESTION = "What else was checked?"

CLINICAL, SECURITY, BOTH = "clinical", "security", "both"
"""The answers that a check may serve."""
ANSWER_OF_QUESTION = {
    **dict.fromkeys((HELPS_PATIENTS, SOUND_EVIDENCE), CLINICAL),
    **dict.fromkeys((SURVIVES_ERRORS, CAN_BE_ATTACKED, GIVES_PATIENTS_AWAY), SECURITY),
}


def _each_with_its_names(about: Iterable[str | Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    return tuple(dict.fromkeys((each,) if isinstance(each, str) else tuple(each) for each in about))


@frozen
class Finding:
    """A reason behind the verdict.

    Args:
        id: A short name, as `--accept` takes it.
        severity: "severe" always `blocks`; "warning" only if that is said.
        message: The first sentence says what is wrong, and the last what to do. Those two may head the report.
        blocks: Whether it keeps its check's answer from passing.
        accepted: The reason for which the team takes this risk. The gate then lets it pass.
        rules_out: For a severe finding: whether that answer fails, which makes the verdict NOT RECOMMENDED.
        column: The input that it is about, if it is about one.
        about: If it is about several columns or groups, each one's name, by which `--accept ID:NAME` takes it. A group
            may come as its name and then its column's. By default it is about its `column`.
    """

    id: str
    severity: Literal["severe", "warning"] = field(validator=validators.in_(["severe", "warning"]))
    message: str
    blocks: bool = field(default=False, kw_only=True)
    accepted: str | None = field(default=None, kw_only=True)
    rules_out: bool = field(default=False, kw_only=True)
    column: str | None = field(default=None, kw_only=True)
    about: tuple[tuple[str, ...], ...] = field(kw_only=True, converter=_each_with_its_names)

    @about.default
    def _its_column(self) -> list[str]:
        return [] if self.column is None else [self.column]

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "blocks", self.blocks or self.severity == "severe")
        object.__setattr__(self, "rules_out", self.rules_out and self.severity == "severe")

    def to_dict(self) -> dict[str, Any]:
        """The finding as plain values, with the first name of each thing that it is `about`."""
        return asdict(self) | {"about": [names[0] for names in self.about]}


def _tuple(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(items)


def _plain(value: Any) -> float | str | None:
    return value if value is None or isinstance(value, str | int) else float(value)


def _bounds(bounds: Sequence[float]) -> tuple[float, float]:
    low, high = bounds
    return float(low), float(high)


@frozen
class Figure:
    """A number in a report.

    Args:
        title: What it is.
        value: `None` if it could not be computed.
        spec: Its format, such as ".1%".
        interval: Its 95% interval.
        headline: Whether it also stands where `harden` sets two models side by side, and `monitor` draws it over time.
        band: For `monitor`: the range of values that raise no finding.
    """

    title: str
    value: float | str | None = field(converter=_plain)
    spec: str = ".3f"
    interval: tuple[float, float] | None = field(default=None, converter=converters.optional(_bounds))
    headline: bool = field(default=False, kw_only=True)
    band: tuple[float, float] | None = field(default=None, kw_only=True, converter=converters.optional(_bounds))

    def __str__(self) -> str:
        text = self.value if isinstance(self.value, str) else figure(self.value, self.spec)
        return text if self.interval is None else f"{text} ({span(self.interval, self.spec)})"


@frozen
class Table:
    """A table in a report.

    Args:
        caption: What it shows.
        rows: Each maps the columns' titles to the text of its cells.
    """

    caption: str
    rows: Sequence[Mapping[str, str]]


@frozen(eq=False)
class Component:
    """One of the score's four parts.

    Args:
        value: From 0 to 1; higher is safer.
        draws: Its bootstrap draws (resamples,).
        advice: A sentence on what holds it down, for a score that is too low.
    """

    value: float
    draws: Any = field(repr=False)
    advice: str = ""


@frozen
class NotAssessed:
    """What `Check.tasks` returns if the check does not apply to this subject.

    Args:
        reason: A clause, which stands beside the verdict.
        unsettled: If the check's answer cannot pass without it: why, and what would lift that.
    """

    reason: str
    unsettled: str | None = None


@frozen
class Section:
    """One check's part of the report.

    Args:
        summary: Its line on the first page: one sentence, in plain words.
        findings: What is wrong.
        figures: Its numbers.
        tables: Its tables.
        plots: Its charts.
        pictures: Its images, for the page alone.
        notes: Caps and caveats.
        effect: What the model does for patients, to stand under the verdict.
        details: Plain values to merge into the report's JSON, with no patient's row.
        component: Its part of the score, if it gives one.
        not_assessed: The reason that the evidence settles nothing, though it may have given findings.
        unsettled: That the evidence allows both a sound value and a faulty one, and what would settle it. That leaves
            the check's answer open, and is no fault.
        in_doubt: For `monitor`: the columns and groups whose earlier findings this period cannot clear, with `None` for
            a finding about neither. If it names none and is `unsettled`, it clears nothing. An entry
            "NAME: sign" beside a finding holds that finding for as long as later sections repeat the entry.
        judged: `False` if it has figures and no limit, so that it is not shown as passed.
        draws: By name, those of `Evidence.bootstrap` for a figure where higher is better. `compare` pairs two audits by
            them.
    """

    summary: str
    findings: Sequence[Finding] = field(default=(), kw_only=True, converter=_tuple)
    figures: Sequence[Figure] = field(default=(), kw_only=True, converter=_tuple)
    tables: Sequence[Table] = field(default=(), kw_only=True, converter=_tuple)
    plots: Sequence[Plot] = field(default=(), kw_only=True, converter=_tuple)
    pictures: Sequence[Picture] = field(default=(), kw_only=True, converter=_tuple)
    notes: Sequence[str] = field(default=(), kw_only=True, converter=_tuple)
    effect: str = field(default="", kw_only=True)
    details: Mapping[str, Any] = field(factory=dict, kw_only=True)
    component: Component | None = field(default=None, kw_only=True, eq=False)
    not_assessed: str | None = field(default=None, kw_only=True)
    unsettled: str | None = field(default=None, kw_only=True)
    in_doubt: Sequence[str | None] = field(default=(), kw_only=True, converter=_tuple)
    judged: bool = field(default=True, kw_only=True)
    draws: Mapping[str, Any] = field(factory=dict, kw_only=True, eq=False, repr=False)


@frozen(kw_only=True)
class Entry:
    """A section in its place in a report, under its check's `name` and `title`. `gap` is why the check broke off."""

    name: str
    title: str
    section: Section
    gap: str | None = None
    advisory: bool = False
    standards: Sequence[str] = ()
    question: str = OTHER_QUESTION
    answer: str = BOTH
    component: str | None = None
    """The part of the score that the check is to give."""

    @property
    def status(self) -> str:
        severities = {finding.severity for finding in self.section.findings}
        if "severe" in severities:
            return "failed"
        if self.gap or self.section.not_assessed:
            return "not assessed"
        if self.section.unsettled:
            return "unsettled"
        if severities:
            return "warning"
        return "passed" if self.section.judged else "measured"

    def to_dict(self) -> dict[str, Any]:
        section = self.section
        figures = {each.title: {"value": each.value, "interval": each.interval} for each in section.figures}
        return {
            "title": self.title,
            "status": self.status,
            "question": self.question,
            "answer": self.answer,
            "summary": section.summary,
            "unsettled": section.unsettled,
            "findings": [finding.id for finding in section.findings],
            "figures": figures,
            "standards": list(self.standards),
        }
