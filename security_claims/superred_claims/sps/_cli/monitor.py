"""`superred monitor`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from superred import Command
from superred.command import say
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
        "refused. Exit status: 0 no finding, 1 a finding in the latest period with enough rows or after it, "
        "2 bad input or no period with enough rows."
    )
    add_options(parser, For.MONITOR, unlisted=(*UNUSED_BY_MONITOR, *CENSORING))


def _run(args: Namespace) -> int:
    return command_status(checked_request(options_in(args), For.MONITOR), _monitored)


def _monitored(request: Request) -> int:
    from superred_claims.sps._jobs.monitor.report import monitoring_page
    from superred_claims.sps._jobs.monitor.requested import monitoring, write_monitoring

    with Progress() as progress:
        progress.step("Holding the log to the reference")
        report = monitoring(request)
    try:
        write_monitoring(request.outputs, report)
    finally:
        monitoring_page(report).show()
    if report.incomplete:
        say("incomplete", report.incomplete)
    elif report.exit_status:
        found = (each.id for period in report.current for each in period.findings if not each.accepted)
        say("gate missed", f"{report.name} has {', '.join(dict.fromkeys(found))}")
    return report.exit_status


MONITOR = Command(
    help="Hold each period of a model's log to the rows that it was accepted on.",
    configure=_configure,
    run=_run,
    group="audit a model",
)
