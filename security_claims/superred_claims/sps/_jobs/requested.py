"""The audit that a request asks for, from its files to its gate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from superred import InputError
from superred.command import write_json
from superred.files import write_file
from superred_claims.sps._engine.acceptances import check_none_too_broad
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._jobs.audit import Factory, run
from superred_claims.sps._jobs.exposure import exposure
from superred_claims.sps._jobs.outputs import guard_outputs
from superred_claims.sps._jobs.settings import profile_for
from superred_claims.sps._jobs.subjects import subject_of
from superred_claims.sps._request.option import For
from superred_claims.sps._request.parts import Gate, Outputs
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.spelling import takes_options
from superred_claims.sps._request.values import NONE
from superred_claims.sps._sections.report import Report, short_of
from superred_claims.sps._subjects.log.subject import Log
from superred_claims.sps._subjects.network.subject import Network
from superred_claims.sps._subjects.table.subject import Subject


class GateMissed(AssertionError):
    """An audit missed the gate that `require` or `fail_under` set. `report` is its whole report."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])


@takes_options(For.AUDIT)
def audit(
    model: Any = None,
    train: Any = None,
    test: Any = None,
    *,
    replace: Mapping[str, Factory] | None = None,
    **options: Any,
) -> Report:
    """Audit a fitted model, a log of its risks, or a network, as `superred audit` does.

    Args:
        model: A fitted object, a function, a file or a URL. Without one, `test` is a log of its risks.
        train: The training rows: an `(X, y)` pair, or a DataFrame or a file that holds the label; or `None`.
        test: The held-out rows, likewise.
        replace: Optimizer factories, by the name of the attacker that each replaces.
        **options: Any flag of the command, such as `label`, `threshold` or `store`: see docs/reference/options.md.
            `profile` may also be a profile with your own settings, and `threat` a `Threat`.

    Returns:
        The report. If a check could not be completed, its verdict is "INCONCLUSIVE".

    Raises:
        InputError: If the model, a table or an option cannot be used. The message names the cause.
        GateMissed: If `require` or `fail_under` is given, and the audit misses it.

    Examples:
        A log whose risks are a tenth of the true ones:

        >>> import numpy as np
        >>> import pandas as pd
        >>> from superred_claims import sps
        >>> rng = np.random.default_rng(0)
        >>> true_risk = rng.beta(0.5, 1, 1000)
        >>> log = pd.DataFrame({"risk": true_risk / 10, "died": rng.random(1000) < true_risk})
        >>> report = sps.audit(test=log, risk="risk", label="died", threshold=0.03)
        >>> report.verdict, "miscalibrated" in [finding.id for finding in report.findings]
        ('NOT RECOMMENDED', True)

        With a model, it is `sps.audit("model.skops", "train.csv", "test.csv", label="died", threshold=0.25)`.
    """
    if model is None and not options.keys() & {"variant", "risk", "kind"}:
        raise InputError("give the model; or give a log of its risks as --test, and their column as --risk")
    request = checked_request({"model": model, "train": train, "test": test, **options})
    request = evolve(request, outputs=request.outputs.from_here())
    subject = guarded_subject(request)
    report = run(subject, profile_for(request, subject), replace=replace, store=request.outputs.store)
    write_reports(request.outputs, [report])
    write_exposure(request, subject, report)
    check_acceptances(report)
    missed = shortfall(request.gate, report)
    if missed:
        raise GateMissed(f"{subject.name}: {missed}", report)
    return report


def guarded_subject(request: Request, more_outputs: Sequence[Any] = ()) -> Subject | Log | Network:
    """The request's subject. Its settings and outputs are refused, if at all, before any long work."""
    guard_outputs(request, more_outputs)
    profile_for(request)
    subject = subject_of(request)
    guard_outputs(request, more_outputs, subject)
    return subject


def write_reports(outputs: Outputs, reports: Sequence[Report]) -> None:
    if outputs.json:
        by_name = {report.subject["name"]: report.to_dict() for report in reports}
        write_json(outputs.json, by_name if len(reports) > 1 else reports[0].to_dict())
    if outputs.html:
        from superred_claims.sps import to_html

        write_file(outputs.html, to_html(*reports))


def write_exposure(request: Request, subject: object, report: Report) -> None:
    """If it was asked for, and the audit was completed."""
    if request.outputs.exposure is None or report.unmeasured or not isinstance(subject, Subject):
        return
    profile = profile_for(request, subject)
    assert isinstance(profile, StrictProfile)
    exposed = exposure(subject, profile)
    write_file(request.outputs.exposure, exposed.set_axis(range(1, len(exposed) + 1)).to_csv(index_label="row"))


def check_acceptances(report: Report) -> None:
    """Only the findings show that an acceptance is too broad, so it is refused once the report is written."""
    check_none_too_broad(report.settings.get("accept", {}), report.findings)


def shortfall(gate: Gate, report: Report) -> str | None:
    """Why the report misses the gate, as a clause; `None` if it does not."""
    reasons = [] if gate.fail_under is None else report._shortfalls(gate.fail_under)
    if gate.require and gate.require != NONE and not report.meets(gate.require):
        reasons.append(short_of(report, gate.require))
    return "it " + " and ".join(reasons) if reasons else None
