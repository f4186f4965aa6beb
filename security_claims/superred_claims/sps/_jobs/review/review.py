"""Run a file's audits, and set their results side by side."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from datetime import date
from functools import partial
from itertools import combinations, permutations
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from superred import InputError
from superred.errors import ConfidentialError, StoreError, describe, for_the_record
from superred.files import check_outputs
from superred.progress import Progress
from superred_claims.sps._engine.acceptances import check_accepted
from superred_claims.sps._engine.judgement import judged
from superred_claims.sps._engine.plan import checks_of
from superred_claims.sps._engine.profile import STRICT, StrictProfile, settings_of
from superred_claims.sps._engine.stored import PRIVACY, control_in, net_benefit_in
from superred_claims.sps._jobs.audit import run
from superred_claims.sps._jobs.compare import are_paired, main_rows
from superred_claims.sps._jobs.outputs import files_read
from superred_claims.sps._jobs.requested import shortfall, write_exposure, write_reports
from superred_claims.sps._jobs.review.acceptances import Ruling, accept_for, ruled
from superred_claims.sps._jobs.review.file import ReviewFile
from superred_claims.sps._jobs.settings import profile_for
from superred_claims.sps._jobs.subjects import subject_of
from superred_claims.sps._jobs.watched import needs_watching, watched
from superred_claims.sps._request.gates import gate_of
from superred_claims.sps._request.parts import Gate
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.spelling import as_keys
from superred_claims.sps._request.values import NONE
from superred_claims.sps._sections import words
from superred_claims.sps._sections.report import Report, StrictReport, condition_lines
from superred_claims.sps._sections.section import SECURITY, Entry, Figure
from superred_claims.sps._sections.verdict import (
    ANSWERS,
    FAILED,
    INCONCLUSIVE,
    NOT_ASSESSED,
    STATES,
    UNMEASURED,
    VERDICTS,
    Condition,
)
from superred_claims.sps._stats.score import COMPONENTS
from superred_claims.sps._stats.workload import Ranking, at_equal_alerts
from superred_claims.sps._subjects.cohort import Cohort

Said = TypeVar("Said")

FORMAT = 1
_HASH_SHOWN = 12
COMPARED = {"test AUROC": "AUROC", "net benefit": "net benefit", "sps": "score"}


@frozen(eq=False)
class Review:
    """What `review` returns. It holds no patient's row.

    Attributes:
        file: What the review's file asked for.
        reports: Each audit's `Report`, by model and then by table.
        rulings: What each acceptance covers, and whether it was refused as too broad.
        equal_alerts: Each model's sensitivity with as many alerts as each other model raises, as in the JSON.
    """

    file: ReviewFile = field(repr=False)
    reports: Mapping[str, Mapping[str, Report]]
    rulings: Sequence[Ruling] = field(repr=False)
    equal_alerts: Sequence[Mapping[str, Any]] = field(repr=False)

    @property
    def tables(self) -> list[str]:
        return list(next(iter(self.reports.values())))

    @property
    def audits(self) -> list[Report]:
        return [report for by_table in self.reports.values() for report in by_table.values()]

    def verdict(self, model: str) -> str:
        """A model's verdict is its worst."""
        return min((report.verdict for report in self.reports[model].values()), key=VERDICTS.index)

    def answers(self, model: str) -> dict[str, str]:
        """Each of a model's answers is its worst. A fault that one table shows is not hidden by another's gap."""
        states = {name: [report.answers[name] for report in self.reports[model].values()] for name in ANSWERS}
        return {name: FAILED if FAILED in each else min(each, key=STATES.index) for name, each in states.items()}

    def errors(self) -> list[str]:
        """The audits that could not be completed, and the acceptances that were refused. No gate is met with any."""
        gaps = [
            f"{words.name(report)} is INCONCLUSIVE: {next(iter(report.unmeasured.values()))}"
            for report in self.audits
            if report.unmeasured
        ]
        return [*gaps, *filter(None, (each.refusal for each in self.rulings))]

    def misses(self, require: str | None = None) -> Iterator[tuple[str, Report]]:
        """Each completed audit that misses a gate, after a line on why."""
        for model, by_table in self.reports.items():
            for table, report in by_table.items():
                gates = [] if report.unmeasured else _gates(require, self.file.audits[model][table])
                reasons = dict.fromkeys(filter(None, (shortfall(gate, report) for gate in gates)))
                if reasons:
                    yield f"{model} on {table}: {'; '.join(reasons)}", report

    def unmet(self, require: str | None = None) -> list[str]:
        """Lines on why an audit misses `require` or the file's own gate, with its conditions; none if all meet them."""
        missed = (line for why, report in self.misses(require) for line in (why, *condition_lines(report)))
        return [*self.errors(), *missed]

    def differences(self) -> Iterator[dict[str, Any]]:
        """Between each two models on the same rows: the second's figure less the first's, with its paired interval."""
        for table in self.tables:
            audits = {model: by_table[table].to_dict() for model, by_table in self.reports.items()}
            for first, second in combinations(audits, 2):
                rows = main_rows(audits[first], audits[second]) if are_paired(audits[first], audits[second]) else []
                for row in rows:
                    if row["figure"] in COMPARED and row["interval"]:
                        pair = _pair(table, first, second, row["difference"], row["interval"])
                        yield pair | {"figure": COMPARED[row["figure"]]}

    def spread(self) -> Iterator[dict[str, Any]]:
        """For each model and figure, its lowest and highest over the tables."""
        for model, by_table in self.reports.items():
            figures = {table: _figures(report) for table, report in by_table.items()}
            for name in next(iter(figures.values())):
                values = {table: value for table, each in figures.items() if (value := each[name]) is not None}
                if len(values) > 1:
                    lowest, highest = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
                    ends = {"lowest": values[lowest], "highest": values[highest]}
                    yield {"model": model, "figure": name, **ends, "lowest_on": lowest, "highest_on": highest}

    def to_dict(self) -> dict[str, Any]:
        """The record of the decision, without the audits."""
        return {
            "file": self.file.path.name,
            "use": dict(self.file.use),
            "models": list(self.reports),
            "accepted": [each.to_dict() for each in self.rulings if each.acceptance.owner],
            "accepted_without_owner": [each.to_dict() for each in self.rulings if not each.acceptance.owner],
        }


def _pair(table: str, first: str, second: str, difference: float, interval: Sequence[float]) -> dict[str, Any]:
    """The second model's figure less the first's."""
    better = second if interval[0] > 0 else first if interval[1] < 0 else None
    models = {"table": table, "first": first, "second": second}
    return models | {"difference": difference, "interval": interval, "better": better}


def _gates(required: str | None, request: Request) -> list[Gate]:
    """An audit must meet both the verdict that is `required` of the review and its file's own gate."""
    if required is None:
        return [gate_of(request)]
    return [] if required == NONE else [Gate(require=required), request.gate]


def figures_of(report: Report) -> dict[str, Figure]:
    """What the record and the card say of each audit."""
    alerts = getattr(report, "details", {}).get("alerts", {})
    titles = {"alert_rate": "Alerts", "caught": "Events caught (sensitivity)", "ppv": "Alerts that are right (PPV)"}
    figures = {key: Figure(text, alerts.get(key), ".0%", alerts.get(f"{key}_interval")) for key, text in titles.items()}
    auroc = Figure("AUROC", report.figures.get("test_auroc"), ".2f", report.figures.get("test_auroc_interval"))
    return figures | {"auroc": auroc}


def grounds(report: Report) -> list[str]:
    """Sentences on what was locked, assumed or left out. If security was not assessed, its checks go without saying."""
    not_run = report.terms.get("not_run", {})
    if report.answers[SECURITY] == NOT_ASSESSED:
        not_run = {each.name: "" for each in report.sections if each.name in not_run and each.answer != SECURITY}
    said = []
    if report.terms:
        terms = words.terms(evolve(report, terms={**report.terms, "not_run": not_run, "accepted": {}}))
        said = [sentence for each in terms for sentence in re.split(r" (?=Tolerance: |Access: )", each)]
    if report.subject.get("label"):
        said.append(f"The event is {report.subject['label']} = {report.subject['event']}.")
    if report.terms.get("independent"):
        said.append("Assumed, as stated: these patients had no part in making the model.")
    return [as_keys(each) for each in (*said, *map(words.first_sentence, words.own_notes(report)))]


def identity(by_table: Mapping[str, Report]) -> str:
    """The hash of a model's file; or, if it has none, of its scores."""
    files = by_tables({table: [each.hashes["model"]] for table, each in by_table.items() if "model" in each.hashes})
    if len(files) == 1:
        return f"SHA-256 of the model: {next(iter(files))}."
    key, what = (
        ("model", "SHA-256 of the model") if files else ("predictions", "No model's file. SHA-256 of its scores")
    )
    starts = [f"{each.hashes[key][:_HASH_SHOWN]} ({table})" for table, each in by_table.items() if key in each.hashes]
    return f"{what} begins {', '.join(starts)}." if starts else "It could not be audited."


def by_tables(said: Mapping[str, Sequence[Said]]) -> dict[Said, list[str]]:
    """From what is `said` on each table, the tables on which each thing is."""
    tables: dict[Said, list[str]] = {}
    for table, things in said.items():
        for each in dict.fromkeys(things):
            tables.setdefault(each, []).append(table)
    return tables


def on_tables(said: Mapping[str, Sequence[str]]) -> list[str]:
    """The sentences that are `said` on every table; and then the others, each after the names of its tables."""
    in_order = sorted(by_tables(said).items(), key=lambda each: len(each[1]) < len(said))
    return [text if len(on) == len(said) else f"On {', '.join(on)}: {text}" for text, on in in_order]


def _figures(report: Report) -> dict[str, float | None]:
    return {
        "AUROC": report.figures.get("test_auroc"),
        "net benefit": net_benefit_in(report.to_dict()),
        "score": report.sps,
    }


def as_json(reviews: Sequence[Review]) -> dict[str, Any]:
    reports = {model: by_table for review in reviews for model, by_table in review.reports.items()}
    return {
        "answers": {model: review.answers(model) for review in reviews for model in review.reports},
        "verdicts": {model: review.verdict(model) for review in reviews for model in review.reports},
        "reviews": [review.to_dict() for review in reviews],
        "differences": [each for review in reviews for each in review.differences()],
        "equal_alerts": [each for review in reviews for each in review.equal_alerts],
        "spread": [each for review in reviews for each in review.spread()],
        "audits": {
            model: {table: each.to_dict() for table, each in by_table.items()} for model, by_table in reports.items()
        },
        "date": date.today().isoformat(),
        "format": FORMAT,
    }


def with_distinct_names(files: Sequence[ReviewFile]) -> list[ReviewFile]:
    """A model's name that several files use gets its file's name, or else its whole path, in front."""
    paths = [file.path for file in files]
    if len(set(paths)) < len(paths):
        raise InputError("a file was given twice")
    names = [model for file in files for model in file.audits]
    stems = [path.stem for path in paths]
    homes = (
        stems
        if len(set(stems)) == len(stems)
        else [f"{path.parent.name}/{path.stem} ({number})" for number, path in enumerate(paths, 1)]
    )
    return [
        file.renamed({model: model if names.count(model) == 1 else f"{home}: {model}" for model in file.audits})
        for file, home in zip(files, homes, strict=True)
    ]


def check_files(files: Sequence[ReviewFile], outputs: Sequence[Path], store: Path | None) -> None:
    """Refuse faulty settings before any audit is run, and any output that would replace what any of them reads.

    `outputs` and `store` are the command's own.
    """
    written: list[Path] = []
    stores = [store] if store else []
    for file, _, request in _each_audit(files):
        paths = {name: file.path.parent / path.expanduser() for name, path in request.given_of("outputs").items()}
        if "store" in paths:
            stores.append(paths.pop("store"))
        written += paths.values()
    written += [*outputs, *dict.fromkeys(each.resolve() for each in stores)]  # audits may share a store
    read = [file.path for file in files]
    for file, name, request in _each_audit(files):
        with chdir(file.path.parent):
            read += files_read(request, written)
            try:
                # An acceptance that has expired must still name a finding.
                accept = {key: reason for each in file.acceptances for key, reason in each.reasons.items()}
                profile = cast(StrictProfile, profile_for(_accepting(request, accept)))
                check_accepted(profile.accept, checks_of(profile))
            except InputError as error:
                raise InputError(f"{file.path.name}: {name}: {as_keys(str(error))}") from None
    check_outputs(written, read)


def _each_audit(files: Sequence[ReviewFile]) -> Iterator[tuple[ReviewFile, str, Request]]:
    for file in files:
        for model, by_table in file.audits.items():
            for table, request in by_table.items():
                yield file, f"{model} on {table}", request


def _accepting(request: Request, accept: Mapping[str, str]) -> Request:
    return evolve(request, standard=evolve(request.standard, accept=accept))


def reviewed(file: ReviewFile, progress: Progress, *, store: Path | None, cluster: str | None) -> Review:
    """An audit that cannot be run is INCONCLUSIVE, and the others go on. `store` serves those that name none."""
    audited: dict[str, dict[str, Report]] = {model: {} for model in file.audits}
    cohorts: dict[str, dict[str, Cohort]] = {}
    named = [each for each in file.acceptances if each.columns]  # the others may turn out too broad for the store
    with chdir(file.path.parent):
        for model, by_table in file.audits.items():
            for table, request in by_table.items():
                options = {"store": request.outputs.store or store, "cluster": cluster}
                accepting = _accepting(request, accept_for(named, model, table))
                audited[model][table], cohort = _audit(accepting, f"{model} on {table}", progress, options)
                if cohort is not None:
                    cohorts.setdefault(table, {})[model] = cohort
        rulings, reports = ruled(file.acceptances, {model: _with_one_privacy(each) for model, each in audited.items()})
        for model, by_table in file.audits.items():
            for table, request in by_table.items():
                write_reports(request.outputs, [reports[model][table]])
    return Review(file, reports, rulings, list(_equal_alerts(cohorts, reports)))


def _equal_alerts(
    cohorts: Mapping[str, Mapping[str, Cohort]], reports: Mapping[str, Mapping[str, Report]]
) -> Iterator[dict[str, Any]]:
    """`cohorts` are by table, and then by model."""
    for table, by_model in cohorts.items():
        for (first, own), (second, other) in permutations(by_model.items(), 2):
            if not _have_the_same_rows(own, other):
                continue
            resamples, seed = (reports[first][table].settings[name] for name in ("resamples", "seed"))
            ranking = Ranking.of(other.risk, other.weights)
            found = at_equal_alerts(own.labels, own.patients, own.predicted, own.weights, ranking, resamples, seed)
            pair = _pair(table, first, second, round(found.other - found.own, 4), found.interval)
            yield pair | {"alert_rate": found.alert_rate, "first_caught": found.own, "second_caught": found.other}


def _have_the_same_rows(one: Cohort, other: Cohort) -> bool:
    patients = [pd.factorize(each.patients)[0] for each in (one, other)]
    return np.array_equal(one.labels, other.labels) and np.array_equal(*patients)


def _with_one_privacy(by_table: Mapping[str, Report]) -> dict[str, Report]:
    """What a model gives away does not depend on where it is tested. The best control is most like its training."""
    controls = {
        table: (control, report)
        for table, report in by_table.items()
        if isinstance(report, StrictReport) and not report.unmeasured and _privacy(report)
        if (control := control_in(report.to_dict())) is not None
    }
    reports = dict(by_table)
    for table, (_, report) in controls.items():
        alike = [name for name, (_, other) in controls.items() if _training(other) == _training(report)]
        best = min(alike, key=lambda name: controls[name][0])
        if best != table:
            [privacy] = _privacy(by_table[best])
            note = f"Privacy was judged on the table {best!r}, which is the most like the training rows."
            privacy = evolve(privacy, section=evolve(privacy.section, notes=[*privacy.section.notes, note]))
            reports[table] = judged(report, [privacy if each.name == PRIVACY else each for each in report.sections])
    return reports


def _privacy(report: Report) -> list[Entry]:
    return [entry for entry in report.sections if entry.name == PRIVACY]


def _training(report: Report) -> tuple[object, ...]:
    """What must be the same in two audits for their privacy to be."""
    return report.hashes.get("model"), report.hashes.get("train_values"), report.settings


def _audit(request: Request, name: str, progress: Progress, options: Mapping[str, Any]) -> tuple[Report, Cohort | None]:
    """The report; and its test rows, if the audit was completed."""
    progress.step(f"Reading {name}")
    try:
        if needs_watching(request):
            progress.step(f"Auditing {name}")
            return watched(request, partial(_report, request, name, options))
        return _report(request, name, {"plugins": [progress], **options})
    except StoreError:
        raise
    except Exception as error:
        # Many a refusal quotes the cell that it is about.
        cause = as_keys(str(error)) if isinstance(error, InputError | OSError) else describe(error)
        return _not_run(name, for_the_record(ConfidentialError("it could not be audited", f"{name}: {cause}"))), None


def _report(request: Request, name: str, options: Mapping[str, Any]) -> tuple[Report, Cohort | None]:
    subject = evolve(subject_of(request), name=name)
    report = run(subject, profile_for(request, subject), **options)
    write_exposure(request, subject, report)
    return report, None if report.unmeasured else subject.cohort


def _not_run(name: str, reason: str) -> Report:
    return Report(
        sps=None,
        components=dict.fromkeys(COMPONENTS),
        verdict=INCONCLUSIVE,
        profile=STRICT.name,
        unmeasured={"audit": reason},
        conditions=(Condition(UNMEASURED, f"{reason.capitalize()}. That is no evidence of safety. Mend the cause."),),
        settings=settings_of(STRICT, ()),
        subject={"name": name},
        date=date.today().isoformat(),
    )
