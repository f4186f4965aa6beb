"""`--cards`: an Applied Model Card for each model. It says only what the audits found and what the file states."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from superred import __version__
from superred.junit import write_xml
from superred_claims.sps._jobs.review.card_form import NAMESPACE, PARTS
from superred_claims.sps._jobs.review.review import Review, figures_of, grounds, identity, on_tables
from superred_claims.sps._sections import words
from superred_claims.sps._sections.report import Report
from superred_claims.sps._sections.section import CLINICAL, SECURITY, Figure
from superred_claims.sps._sections.verdict import Condition
from superred_claims.sps._stats.score import TITLES

NOT_STATED = "Not stated"

_LONGEST_STEM = 50
_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # no file on Windows has such a name
_OF_FAIRNESS = ("subgroups", "misjudged")
_OF_GROUPS = {"alert_rate": "alert rate", "caught": "sensitivity", "false_alarms": "false alarms", "ppv": "PPV"}
_NO_CLAIM = "This card is no claim of compliance with any law or standard."


def card_paths(folder: Path, models: Sequence[str]) -> dict[str, Path]:
    """By model. The names differ also on a disk that ignores case."""
    paths, taken = {}, set()
    for model in models:
        safe = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFKC", model)).strip("_-")[:_LONGEST_STEM] or "model"
        stem, number = safe, 1
        while stem.casefold() in taken or _DEVICE.fullmatch(stem):
            number += 1
            stem = f"{safe}-{number}"
        taken.add(stem.casefold())
        paths[model] = folder / f"{stem}.xml"
    return paths


def card_outputs(folder: Path, models: Sequence[str]) -> list[Path]:
    """For the guard of outputs: the cards; or their folder, if that is yet to be made."""
    return list(card_paths(folder, models).values()) if folder.exists() else [folder]


def write_cards(folder: Path, reviews: Sequence[Review]) -> None:
    owners = {model: review for review in reviews for model in review.reports}
    folder.mkdir(exist_ok=True)
    for model, path in card_paths(folder, list(owners)).items():
        write_xml(path, _card(owners[model], model))


def _element(name: str, content: str | Sequence[Element]) -> Element:
    element = Element(name)
    if isinstance(content, str):
        element.text = content
    else:
        element.extend(content)
    return element


def _card(review: Review, model: str) -> Element:
    stated, found = review.file.cards[model], _found(review, model)

    def field(name: str) -> Element:
        return _element(name, "\n\n".join(filter(None, [stated.get(name), found.get(name)])) or NOT_STATED)

    parts = {name: _element(name, list(map(field, fields.split()))) for name, fields in PARTS.items()}
    parts["ModelSummary"].append(Element("Keywords"))
    card = Element("AppliedModelCard", xmlns=NAMESPACE)
    card.extend([parts[name] for name in ("BasicInfo", "ReleaseInfo", "ModelSummary", "UsesAndDirections", "Warnings")])
    card.append(_element("TrustIngredients", [parts["AISystemFacts"], parts["TransparencyInformation"]]))
    card.extend(
        [_element("KeyMetrics", _key_metrics(review.reports[model])), parts["Resources"], field("Bibliography")]
    )
    return card


def _lines(said: Mapping[str, Sequence[str]]) -> str:
    """From what is `said` on each table."""
    return "\n".join(on_tables(said))


def _found(review: Review, model: str) -> dict[str, str]:
    """The fields that the audits fill."""
    reports, answers = review.reports[model], review.answers(model)
    risks = {table: list(map(_risk, each.conditions)) for table, each in reports.items()}
    return {
        "ModelName": model,
        "Summary": (
            f"Audited with superred {__version__}. Its worst verdict is {review.verdict(model)}; the clinical answer "
            f"is {answers[CLINICAL]}, and the security answer {answers[SECURITY]}. {identity(reports)} {_NO_CLAIM}"
        ),
        "KnownRisksAndLimitations": f"{_lines(risks)}\n{words.BLIND_SPOTS}".strip(),
        "KnownBiasesOrEthicalConsiderations": _lines({name: _of_fairness(each) for name, each in reports.items()}),
        "Security": _lines({table: _of_answer(each, SECURITY) for table, each in reports.items()}),
    }


def _risk(condition: Condition) -> str:
    accepted = f" Accepted: {condition.accepted}" if condition.accepted else ""
    return f"{words.brief(condition)} ({condition.id}){accepted}"


def _of_answer(report: Report, answer: str) -> list[str]:
    own = [words.brief(each) for each in report.conditions if each.bears_on(answer)]
    return [f"The {answer} answer is {report.answers[answer]}.", *own]


def _of_fairness(report: Report) -> list[str]:
    said = []
    for each in (each for each in report.sections if each.name in _OF_FAIRNESS):
        found = " ".join(finding.message for finding in each.section.findings)
        said.append(f"{each.title}: {each.status}. {found or each.section.unsettled or each.section.summary}")
    return said or ["Groups of patients were not compared."]


def _key_metrics(reports: Mapping[str, Report]) -> list[Element]:
    kinds: dict[str, tuple[str, Any, Any]] = {
        "UsefulnessUsabilityEfficacy": (
            "Whether it helps these patients at its threshold.",
            lambda report: figures_of(report).values(),
            lambda report: [*_of_answer(report, CLINICAL), *words.effects(report)],
        ),
        "FairnessEquity": ("Whether a group of patients fares worse than the rest.", _by_group, _of_fairness),
        "SafetyReliability": (
            "Whether it withstands wrong entries and attacks. Higher is safer.",
            _of_safety,
            lambda report: _of_answer(report, SECURITY),
        ),
    }
    data = _lines({table: [words.data_line(each)] for table, each in reports.items()})
    terms = _lines({table: grounds(each) for table, each in reports.items()}) or NOT_STATED
    metrics = []
    for name, (goal, figures, meaning) in kinds.items():
        results = [
            _result(f"{each.title}, on {table}", _as_json(each))
            for table, report in reports.items()
            for each in figures(report)
            if isinstance(each.value, int | float)
        ]
        fields: dict[str, str | Sequence[Element]] = {
            "MetricGoal": goal,
            "Results": results or [_result("Not assessed", None)],
            "Interpretation": _lines({table: meaning(each) for table, each in reports.items()}),
            "TestType": "Retrospective audit of recorded outcomes.",
            "TestingDataDescription": data,
            "ValidationProcessAndJustification": terms,
        }
        metrics.append(_element(name, [_element(*each) for each in fields.items()]))
    return metrics


def _by_group(report: Report) -> Iterator[Figure]:
    for group, shown in getattr(report, "details", {}).get("subgroups", {}).items():
        yield Figure(f"{group}: AUROC", shown["auroc"], interval=shown["auroc_interval"])
        for key, title in _OF_GROUPS.items():
            yield Figure(f"{group}: {title}", shown[key], ".1%", shown[f"{key}_interval"])


def _of_safety(report: Report) -> Iterator[Figure]:
    yield Figure("Security Posture Score, of 100", report.sps, ".1f", report.intervals.get("sps"))
    for name, title in TITLES.items():
        yield Figure(f"{title}, from 0 to 1", report.components[name], interval=report.intervals.get(name))


def _result(label: str, value: object) -> Element:
    return _element("MetricResult", [_element("Label", label), _element("ValueJson", json.dumps(value))])


def _as_json(figure: Figure) -> dict[str, Any]:
    """In the forms that the coalition's own examples have."""
    scale, unit = (100, {"unit": "%"}) if figure.spec.endswith("%") else (1, {})
    value, *ends = (round(scale * float(each or 0), 4) for each in (figure.value, *(figure.interval or ())))
    if not ends:
        return {"kind": "single", "value": value, **unit}
    return {"kind": "estimate_ci", "estimate": value, "lower": ends[0], "upper": ends[1], "level": 95, **unit}
