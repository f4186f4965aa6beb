"""The monitoring that a request asks for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve

from superred import InputError
from superred.command import write_json
from superred.files import write_file
from superred.junit import JunitCase
from superred_claims.sps._jobs.monitor.report import Monitoring
from superred_claims.sps._jobs.monitor.run import checks_to_run, run
from superred_claims.sps._jobs.outputs import guard_outputs
from superred_claims.sps._jobs.settings import monitoring_checks
from superred_claims.sps._request.option import For
from superred_claims.sps._request.parts import Outputs
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.spelling import takes_options
from superred_claims.sps._sections.junit import check_case
from superred_claims.sps._subjects.model import assemble
from superred_claims.sps._subjects.periods.prepare import monitored
from superred_targets.classifier import reachable
from superred_targets.classifier.adapters import adapt


@takes_options(For.MONITOR)
def monitor(
    model: Any = None, test: Any = None, log: Any = None, *, checks: Iterable[Any] = (), **options: Any
) -> Monitoring:
    """Hold each period of a log to the rows on which the model was accepted. docs/guides/monitor.md has the rules.

    Args:
        model: The audited model, as `prepare` takes it; or `None`, and then `test` must hold its risks.
        test: The reference, as a DataFrame or the path of a table.
        log: The logged rows, likewise.
        checks: Monitoring checks to run beside the installed ones. One with the name of another takes its place.
        **options: Any flag of `superred monitor`: see docs/reference/options.md. It needs `at`, `risk` and `threshold`.

    Returns:
        The periods in order, with their findings.

    Raises:
        InputError: If the model, a table or an option cannot be used. The message names the cause.
    """
    request = checked_request({"model": model, "test": test, "log": log, **options}, For.MONITOR)
    request = evolve(request, outputs=request.outputs.from_here())
    report = monitoring(request, checks)
    write_monitoring(request.outputs, report)
    if report.refusal:
        raise InputError(report.refusal)
    return report


@reachable()
def monitoring(request: Request, checks: Iterable[Any] = (), more_outputs: Sequence[Path] = ()) -> Monitoring:
    guard_outputs(request, more_outputs)
    accept = request.standard.accept
    all_checks = {check.name: check for check in monitoring_checks(request, checks_to_run(checks, accept))}
    fitted = None if request.source.model is None else assemble(request)
    try:
        subject = monitored(fitted, request)
        return run(subject, all_checks, accept, request.outputs.store)
    finally:
        if fitted is not None and (close := adapt(fitted).close):
            close()


def write_monitoring(outputs: Outputs, report: Monitoring) -> None:
    if outputs.json:
        write_json(outputs.json, report.to_dict())
    if outputs.html:
        write_file(outputs.html, report.to_html())


def junit_cases(report: Monitoring) -> Iterator[JunitCase]:
    """Each check in the latest period with enough rows. It fails on any finding of its own that stands."""
    standing = [each for each in report.standing if not each.finding.accepted]
    for entry in (report.current or report.periods[-1:])[0].sections:
        yield check_case(report.name, entry, [each.finding for each in standing if each.check == entry.name])
