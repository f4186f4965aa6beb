"""`superred monitor`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from superred import Command, InputError
from superred.command import say
from superred.junit import add_junit, begin_junit, write_junit
from superred.progress import Progress
from superred_claims.sps._cli.flags import add_options, options_in
from superred_claims.sps._jobs.watched import command_status
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.rules import CENSORING, UNUSED_BY_MONITOR, checked_request


def _configure(parser: ArgumentParser) -> None:
    parser.usage = "superred monitor [MODEL] --test F --log F --at COL --risk COL --threshold RISK [options]"
    parser.epilog = (
        "--test is the reference: the rows on which the model was accepted. Censored outcomes (--time, --horizon) are "
        "refused. Exit status: 0 no finding stands, 1 a finding that no later period has cleared, "
        "2 bad input or no recent period with enough rows."
    )
    add_options(parser, For.MONITOR, unlisted=(*UNUSED_BY_MONITOR, *CENSORING))
    add_junit(parser)


def _run(args: Namespace) -> int:
    begin_junit(args.junit)
    return command_status(checked_request(options_in(args), For.MONITOR), partial(_monitored, args.junit))


def _monitored(junit: Path | None, request: Request) -> int:
    from superred_claims.sps._jobs.monitor.page import monitoring_page
    from superred_claims.sps._jobs.monitor.requested import junit_cases, monitoring, write_monitoring

    with Progress() as progress:
        progress.step("Holding the log to the reference")
        report = monitoring(request, more_outputs=[junit] if junit else [])
    try:
        write_monitoring(request.outputs, report)
        write_junit(junit, junit_cases(report), report.exit_status, report.unmet())
    finally:
        monitoring_page(report).show()
    if report.refusal:
        raise InputError(report.refusal)
    if report.incomplete:
        say("incomplete", report.incomplete)
    elif report.exit_status:
        found = (each.finding.id for each in report.standing if not each.finding.accepted)
        say("gate missed", f"{report.name} has {', '.join(dict.fromkeys(found))}")
    return report.exit_status


MONITOR = Command(
    help="Hold each period of a model's log to the rows that it was accepted on.",
    configure=_configure,
    run=_run,
    group="audit a model",
)
