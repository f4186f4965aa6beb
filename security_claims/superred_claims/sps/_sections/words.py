"""The sentences that are said of an audit, wherever it is shown."""

from __future__ import annotations

import re
from collections.abc import Iterator

from superred.command import span
from superred_claims.sps._sections.audited import Audited
from superred_claims.sps._sections.section import CLINICAL, HELPS_PATIENTS, SECURITY
from superred_claims.sps._sections.verdict import INCONCLUSIVE, NOT_ASSESSED, PASSED, UNSETTLED, Condition

QUESTION_OF_ANSWER = {CLINICAL: "does it help these patients?", SECURITY: "does it withstand misuse?"}
_ALL_IS_WELL = {
    CLINICAL: "No fault was found, on enough evidence.",
    SECURITY: "It withstood the attacks.",
}
_UNSEEN_WITHOUT = {
    "probability": "risks that are too high or too low",
    "train": "inputs that have changed since training",
}
_MOST_NAMED = 2
BLIND_SPOTS = (
    "No audit of two tables can see a column that follows the diagnosis (such as a treatment), features chosen on all "
    "rows, case-control sampling, or a label that is itself biased. To find the first three, run the model silently "
    "on new patients, and hold its log to these test rows with superred monitor."
)


def name(report: Audited) -> str:
    """Version 0.1.0 did not store which model it audited."""
    return str(report.subject.get("name", "the model"))


def data_line(report: Audited) -> str:
    about = report.subject
    if "test_rows" not in about:
        return "No table was audited." if about else "The store does not say which tables were used."
    training = f"{about['train_events']:,} of {about['train_rows']:,} training rows, " if about["train_rows"] else ""
    cases = about.get("cases", "test rows")
    features = f"; {about['features']} features" if about["features"] > 1 else ""
    return (
        f"The event is {about['label'] or 'label'} = {about['event']}: {training}"
        f"{about['test_events']:,} of {about['test_rows']:,} {cases}{features}."
    )


def reason(report: Audited) -> str:
    """What must be said beside a verdict that does not come from the two answers on the usual terms."""
    if report.verdict == INCONCLUSIVE:
        return "Part of the audit could not be completed, which is no evidence of safety."
    if not report.terms:
        return "That is by the paper's method, which is not for decisions."
    return "That is with loosened settings, which are listed below." if report.terms["loosened"] else ""


def why(report: Audited, answer: str) -> str:
    """Why an answer is what it is: its gravest condition, and what it takes on trust."""
    own = sorted((each for each in report.conditions if each.bears_on(answer)), key=lambda each: bool(each.accepted))
    said = [_ALL_IS_WELL[answer]]
    if own:
        said = [("Accepted: " if own[0].accepted else "") + first_sentence(own[0].message)]
    if len(own) > 1:
        said.append(f"({len(own) - 1} more below.)")
    if report.answers[answer] == PASSED:
        for lead, status in (("See the warning under", "warning"), ("Not assessed:", NOT_ASSESSED)):
            if titles := _checks_with(status, report, answer):
                said.append(f"{lead} {titles}.")
        unseen = [fault for lack, fault in _UNSEEN_WITHOUT.items() if lack in report.terms["lacking"]]
        if answer == CLINICAL and unseen:
            said.append(f"So this audit can miss {', and '.join(unseen)}.")
    if answer == CLINICAL and report.terms.get("independent"):
        said.append("As you stated, these patients had no part in making the model.")
    if answer == SECURITY and report.answers[answer] == PASSED and report.terms["trusted"]:
        said.append("The columns that you locked are trusted.")
    return " ".join(said)


def _checks_with(status: str, report: Audited, answer: str) -> str:
    entries = [each for each in report.sections if each.answer == answer and each.status == status]
    entries.sort(key=lambda each: each.question != HELPS_PATIENTS)
    titles = [each.title.lower() for each in entries if not each.advisory]
    more = f" and {len(titles) - _MOST_NAMED} more" if len(titles) > _MOST_NAMED else ""
    return "; ".join(titles[:_MOST_NAMED]) + more


def next_step(report: Audited) -> str:
    """The way out of the gravest condition."""
    for condition in report.conditions:
        if not condition.accepted:
            return _sentences(condition.message)[-1]
    controls = "Keep the controls on which the accepted risks rest. " if report.conditions else ""
    return f"{controls}Run it silently on new patients, and watch it with `superred monitor`."


def score(report: Audited) -> str:
    if report.sps_range:
        return span(report.sps_range, ".2f")
    return "none" if report.sps is None else f"{report.sps:.2f}"


def score_line(report: Audited) -> str:
    if report.sps is None and not report.sps_range:
        return "Part of the audit could not be completed, so there is no score." if report.unmeasured else "No score."
    bounds = report.intervals.get("sps")
    within = f" (95% interval {span(bounds, '.1f')})" if bounds else ""
    return f"Score {score(report)} of 100{within}. It measures resistance, and not clinical worth."


def threshold(report: Audited) -> str:
    if report.terms["threshold"] is None:
        return "the model's own rule"
    return f"{report.terms['threshold']:g}" + (", on the model's score" if report.terms.get("score") else "")


def terms(report: Audited) -> Iterator[str]:
    """What stands beside the verdict."""
    given = report.terms
    if not given:
        return
    if given.get("only"):
        yield f"Threshold: {threshold(report)}."
    elif given["access"]:
        tolerance = f" Tolerance: {given['tolerance']}." if given["tolerance"] else ""
        yield f"Threshold: {threshold(report)}.{tolerance} Access: {given['access']}."
    if given["access"] == "white box" and any(rule.get("may_blank") for rule in getattr(report, "threat", ())):
        yield "Nothing is proved, since the threat model lets values be left blank."
    if checked := given.get("risks_checked"):
        yield f"Checked: it gives your system's risks, in {checked['column']!r}, for {checked['rows']:,} test rows."
    elif "risks_checked" in given:
        yield "Not checked against your own system's risks (--risk)."
    if given.get("trusted"):
        yield f"Assumed never to be wrong, as the threat file locks them: {', '.join(given['trusted'])}."
    if given["loosened"]:
        yield f"Loosened: {', '.join(given['loosened'])}."
    if given["replaced"]:
        yield f"Attackers replaced: {', '.join(given['replaced'])}."
    if given["not_run"]:
        yield f"Not assessed: {', '.join(entry.title for entry in report.sections if entry.name in given['not_run'])}."
    for finding, reason in given["accepted"].items():
        yield f"Accepted by the team, {finding}: {reason}"


def score_and_terms(report: Audited) -> list[str]:
    return [score_line(report), *terms(report)]


def first_sentence(message: str) -> str:
    return _sentences(message)[0]


def brief(condition: Condition) -> str:
    """What is wrong, without the way out. What is unsettled keeps its doubt, or it would read as a fault."""
    sentences = _sentences(condition.message)
    return " ".join(sentences[:-1] if condition.id == UNSETTLED and len(sentences) > 1 else sentences[:1])


def _sentences(message: str) -> list[str]:
    return re.split(r"(?<=[.?]) (?=[A-Z`-])", message.strip())


def effects(report: Audited) -> list[str]:
    return [entry.section.effect for entry in report.sections if entry.section.effect]


def tag(condition: Condition) -> str:
    """One word for the weight of a condition."""
    if condition.accepted:
        return "accepted"
    return "severe" if condition.severity == "severe" else "open"


def own_notes(report: Audited) -> list[str]:
    """The notes that are about the inputs and settings, and belong to no section."""
    of_sections = {note for entry in report.sections for note in entry.section.notes}
    return [note for note in report.notes if note not in of_sections]
