"""`superred audit`."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from superred import Command, InputError
from superred.command import say
from superred.junit import add_junit, begin_junit, write_junit
from superred.progress import Progress
from superred_claims.sps._cli.flags import add_options, options_in
from superred_claims.sps._cli.loading import load_libraries
from superred_claims.sps._jobs.watched import command_status
from superred_claims.sps._request.files import check_sizes
from superred_claims.sps._request.gates import gate_of as gate_of
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.variants import WDBC_VARIANTS

if TYPE_CHECKING:
    from superred_claims.sps._request.parts import Gate
    from superred_claims.sps._sections.report import Report


def _configure(parser: ArgumentParser) -> None:
    parser.usage = "superred audit [MODEL] [--train F] --test F --label COL [options]"
    parser.epilog = (
        "Without a MODEL it audits the log in --test and --risk, or else the paper's three WDBC models. "
        "Exit status: 0 gate met, 1 NOT RECOMMENDED or another gate missed, "
        "2 bad input or an audit that could not be completed."
    )
    add_options(parser, For.AUDIT)
    add_junit(parser)


def _run(args: Namespace) -> int:
    begin_junit(args.junit)
    return command_status(checked_request(options_in(args)), partial(_audited, args.junit))


def _audited(junit: Path | None, request: Request) -> int:
    check_sizes(request)
    load_libraries()
    from superred_claims.sps._jobs.requested import shortfall, write_exposure, write_reports
    from superred_claims.sps._sections.junit import audit_cases
    from superred_claims.sps._sections.layout import audits_page

    requests = [request]
    if request.subject == For.WDBC and request.source.variant is None:
        requests = [Request.of({**request.given, "variant": name}) for name in WDBC_VARIANTS]
    with Progress() as progress:
        subjects, reports = zip(*[_audit(each, progress, [junit] if junit else []) for each in requests], strict=True)
    try:
        write_reports(request.outputs, reports)
        if request.outputs.exposure:
            with Progress() as progress:
                progress.step("Measuring each training row's exposure")
                write_exposure(request, subjects[0], reports[0])
    finally:
        # Last, since a closed pipe ends the command; and even if a file could not be written.
        audits_page(reports).show()
    cases = [case for report in reports for case in audit_cases(report)]
    try:
        _check_whole(reports)
    except InputError as error:
        write_junit(junit, cases, 2, [str(error)])
        raise
    gate = gate_of(request)
    status = max([exit_status(gate, report, report.subject["name"]) for report in reports])
    write_junit(junit, cases, status, list(filter(None, (shortfall(gate, report) for report in reports))))
    return status


def _check_whole(reports: Sequence[Report]) -> None:
    from superred_claims.sps._jobs.requested import check_acceptances

    for report in reports:
        for component, reason in report.unmeasured.items():
            raise InputError(f"no score for {report.subject['name']}: {component} could not be measured: {reason}")
        check_acceptances(report)


def _audit(request: Request, progress: Progress, more_outputs: Sequence[Path]) -> tuple[object, Report]:
    """The request's subject, and its report."""
    from superred_claims import sps
    from superred_claims.sps._jobs.requested import guarded_subject
    from superred_claims.sps._jobs.settings import profile_for

    progress.step(reading(request))
    subject = guarded_subject(request, more_outputs)
    profile = profile_for(request, subject)
    progress.step(f"Planning the audit of {subject.name}")
    quota = subject.classifier.adapted.quota if isinstance(subject, sps.Subject) else None
    if quota:
        pace = "" if quota.per_minute is None else f", and {quota.per_minute:g} requests a minute"
        rows = f"up to about {sps.forecast(subject, profile):,} rows go to {subject.name}"
        say("forecast", f"{rows}, with at most {quota.batch:,} in a request{pace}")
    elif isinstance(subject, sps.Subject) and subject.texts and not subject.classifier.from_library:
        say("forecast", f"up to about {sps.forecast(subject, profile):,} notes go through {subject.name}")
    if isinstance(subject, sps.Network):
        passes = sps.forecast(subject, profile)
        minutes = math.ceil(passes * subject.seconds_a_pass / 60)
        say("forecast", f"up to about {passes:,} passes through {subject.name}, or {minutes:,} min at this speed")
    report = sps.run(subject, profile, plugins=[progress], store=request.outputs.store)
    if quota:
        say("sent", f"{quota.sent:,} rows")
    return subject, report


def reading(request: Request) -> str:
    """What the command does until it has the request's subject."""
    if request.subject & For.VARIANT:
        return f"Training {request.source.variant}"
    if request.subject == For.NETWORK:
        return f"Reading the {request.arrays.kind}s, and asking the model about them"
    return "Reading the log" if request.subject == For.LOG else "Reading the model and its tables"


def exit_status(gate: Gate, report: Report, name: object) -> int:
    """Of an audit that was completed. It says why the gate was missed."""
    from superred_claims.sps._jobs.requested import shortfall

    missed = shortfall(gate, report)
    if missed:
        say("gate missed", f"{name}: {missed}")
    return 1 if missed else 0


AUDIT = Command(
    help="Say whether a clinical prediction model is fit to deploy.",
    configure=_configure,
    run=_run,
    group="audit a model",
)
