"""Run a file's audits, and set their results side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from datetime import date
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, cast

from attrs import asdict, evolve, frozen

from superred import InputError
from superred.errors import ConfidentialError, StoreError, describe, for_the_record
from superred.files import check_outputs
from superred.progress import Progress
from superred.secrets import scrub
from superred_claims.sps._engine.acceptances import check_accepted
from superred_claims.sps._engine.judgement import judged
from superred_claims.sps._engine.plan import checks_of
from superred_claims.sps._engine.profile import STRICT, StrictProfile, settings_of
from superred_claims.sps._engine.stored import PRIVACY, control_in, net_benefit_in
from superred_claims.sps._jobs.audit import run
from superred_claims.sps._jobs.compare import are_paired, main_rows
from superred_claims.sps._jobs.outputs import files_read
from superred_claims.sps._jobs.requested import write_exposure, write_reports
from superred_claims.sps._jobs.review.file import ReviewFile
from superred_claims.sps._jobs.settings import profile_for
from superred_claims.sps._jobs.subjects import subject_of
from superred_claims.sps._jobs.watched import needs_watching, watched
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.spelling import as_keys
from superred_claims.sps._sections.report import Report, StrictReport
from superred_claims.sps._sections.section import Entry
from superred_claims.sps._sections.verdict import ANSWERS, FAILED, INCONCLUSIVE, STATES, VERDICTS, Condition
from superred_claims.sps._stats.score import COMPONENTS

FORMAT = 1
COMPARED = {"test AUROC": "AUROC", "net benefit": "net benefit", "sps": "score"}


@frozen(eq=False)
class Review:
    """The `reports` of a `file`'s audits, by model and then by table."""

    file: ReviewFile
    reports: Mapping[str, Mapping[str, Report]]

    @property
    def tables(self) -> list[str]:
        return list(next(iter(self.reports.values())))

    def verdict(self, model: str) -> str:
        """A model's verdict is its worst."""
        return min((report.verdict for report in self.reports[model].values()), key=VERDICTS.index)

    def answers(self, model: str) -> dict[str, str]:
        """Each of a model's answers is its worst. A fault that one table shows is not hidden by another's gap."""
        states = {name: [report.answers[name] for report in self.reports[model].values()] for name in ANSWERS}
        return {name: FAILED if FAILED in each else min(each, key=STATES.index) for name, each in states.items()}

    def differences(self) -> Iterator[dict[str, Any]]:
        """Between each two models on the same rows: the second's figure less the first's, with its paired interval."""
        for table in self.tables:
            audits = {model: by_table[table].to_dict() for model, by_table in self.reports.items()}
            for first, second in combinations(audits, 2):
                rows = main_rows(audits[first], audits[second]) if are_paired(audits[first], audits[second]) else []
                for row in rows:
                    if row["figure"] in COMPARED and row["interval"]:
                        low, high = row["interval"]
                        yield {
                            "table": table,
                            "first": first,
                            "second": second,
                            "figure": COMPARED[row["figure"]],
                            "difference": row["difference"],
                            "interval": row["interval"],
                            "better": second if low > 0 else first if high < 0 else None,
                        }

    def spread(self) -> Iterator[dict[str, Any]]:
        """For each model and figure, its lowest and highest over the tables."""
        for model, by_table in self.reports.items():
            figures = {table: _figures(report) for table, report in by_table.items()}
            for name in next(iter(figures.values())):
                values = {table: value for table, each in figures.items() if (value := each[name]) is not None}
                if len(values) > 1:
                    lowest, highest = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
                    ends = {
                        "lowest": values[lowest],
                        "lowest_on": lowest,
                        "highest": values[highest],
                        "highest_on": highest,
                    }
                    yield {"model": model, "figure": name, **ends}

    def to_dict(self) -> dict[str, Any]:
        """The record of the decision, without the audits."""
        accepted = [
            asdict(each) | {"until": str(each.until), "expired": each.expired} for each in self.file.acceptances
        ]
        return {
            "file": self.file.path.name,
            "use": dict(self.file.use),
            "models": list(self.reports),
            "accepted": accepted,
        }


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
        evolve(
            file,
            audits={
                model if names.count(model) == 1 else f"{home}: {model}": each for model, each in file.audits.items()
            },
        )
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
                profile = cast(StrictProfile, profile_for(request))
                # An acceptance that has expired must still name a finding.
                check_accepted([*profile.accept, *(each.finding for each in file.acceptances)], checks_of(profile))
            except InputError as error:
                raise InputError(f"{file.path.name}: {name}: {as_keys(str(error))}") from None
    check_outputs(written, read)


def _each_audit(files: Sequence[ReviewFile]) -> Iterator[tuple[ReviewFile, str, Request]]:
    for file in files:
        for model, by_table in file.audits.items():
            for table, request in by_table.items():
                yield file, f"{model} on {table}", request


def review(file: ReviewFile, progress: Progress, *, store: Path | None, cluster: str | None) -> Review:
    """An audit that cannot be run is INCONCLUSIVE, and the others go on. `store` serves those that name none."""
    reports: dict[str, dict[str, Report]] = {model: {} for model in file.audits}
    with chdir(file.path.parent):
        for model, by_table in file.audits.items():
            for table, request in by_table.items():
                options = {"store": request.outputs.store or store, "cluster": cluster}
                reports[model][table] = _audit(request, f"{model} on {table}", progress, options)
            reports[model] = _with_one_privacy(reports[model])
            for table, request in by_table.items():
                write_reports(request.outputs, [reports[model][table]])
    return Review(file, reports)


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


def _audit(request: Request, name: str, progress: Progress, options: Mapping[str, Any]) -> Report:
    progress.step(f"Reading {name}")
    try:
        if needs_watching(request):
            progress.step(f"Auditing {name}")
            report = watched(request, partial(_report, request, name, options))
        else:
            report = _report(request, name, {"plugins": [progress], **options})
    except StoreError:
        raise
    except Exception as error:
        is_ours = isinstance(error, InputError | OSError) and not isinstance(error, ConfidentialError)
        report = _not_run(name, as_keys(scrub(str(error))) if is_ours else for_the_record(_confidential(error)))
    return report


def _report(request: Request, name: str, options: Mapping[str, Any]) -> Report:
    subject = evolve(subject_of(request), name=name)
    report = run(subject, profile_for(request, subject), **options)
    write_exposure(request, subject, report)
    return report


def _confidential(error: Exception) -> ConfidentialError:
    return error if isinstance(error, ConfidentialError) else ConfidentialError("the audit failed", describe(error))


def _not_run(name: str, reason: str) -> Report:
    return Report(
        sps=None,
        components=dict.fromkeys(COMPONENTS),
        verdict=INCONCLUSIVE,
        profile=STRICT.name,
        unmeasured={"audit": reason},
        conditions=(
            Condition(
                "unmeasured", f"It could not be audited: {reason}. That is no evidence of safety. Mend the cause."
            ),
        ),
        settings=settings_of(STRICT, ()),
        subject={"name": name},
        date=date.today().isoformat(),
    )
