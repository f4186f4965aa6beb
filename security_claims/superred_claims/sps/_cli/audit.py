"""`superred audit`."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from superred import Command, InputError
from superred.command import Once, add_store, check_outputs, console, names, say, write_json
from superred.files import write_file
from superred.progress import Progress
from superred_claims.sps._cli.flags import (
    add_elsewhere_flags,
    add_input_flags,
    add_log_flags,
    add_table_flags,
    check_log_flags,
    check_table_flags,
    input_files,
    is_log,
    log_from_flags,
    model_source,
    subject_from_flags,
)
from superred_claims.sps._cli.networks import add_network_flags, check_network_flags, is_network, network_from_flags
from superred_claims.sps._request.variants import MIMIC_VARIANTS, WDBC_VARIANTS

if TYPE_CHECKING:
    from superred_claims.sps._sections.report import Report
    from superred_claims.sps._subjects.log.subject import Log
    from superred_claims.sps._subjects.network.subject import Network
    from superred_claims.sps._subjects.table.subject import Subject
    from superred_targets.classifier.adapters import Quota


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 audit done, 1 gate missed, 2 bad input or an audit that could not be completed."
    parser.add_argument(
        "model",
        nargs="?",
        type=model_source,
        metavar="MODEL",
        help="a model file or a URL; without one, the log in --test and --risk, or the three WDBC variants",
    )
    add = parser.add_argument_group("your tables").add_argument
    add_table_flags(add)
    add("--patient", metavar="COL", help="the patients' ids, if a patient may have several rows")
    add(
        "--groups",
        type=names,
        action="extend",
        metavar="A,B",
        help="columns whose groups of patients are compared (default: any named sex, gender, race, ethnicity or age)",
    )
    add = parser.add_argument_group("what the model is held to").add_argument
    add(
        "--threshold",
        type=float,
        metavar="RISK",
        help="predict the event from this risk up (default: as the model does)",
    )
    add("--epsilon", type=float, metavar="SD", help="how far a column may move, in training SD (default: 0.15)")
    add(
        "--threat",
        action=Once,
        type=Path,
        metavar="F",
        help="a TOML file of tolerances, bounds, locks and categories by column",
    )
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change a setting, such as evasion_rows=1000")
    add(
        "--accept",
        action="append",
        default=[],
        metavar="ID=REASON",
        help="take a known risk: this finding no longer fails the gate, and the verdict names it",
    )
    add = parser.add_argument_group("reports and gates").add_argument
    add("--json", type=Path, metavar="F", help="write the report as JSON")
    add("--html", type=Path, metavar="F", help="write the report as one printable page")
    add("--exposure", type=Path, metavar="F", help="write each training row's exposure to membership inference as CSV")
    add_store(parser)
    add("--fail-under", type=float, metavar="N", help="exit with 1 if a score is under N, or on a severe finding")
    add_require(add)
    add_input_flags(parser.add_argument_group("less usual tables, models and outcomes").add_argument)
    add_elsewhere_flags(parser.add_argument_group("a model that runs elsewhere").add_argument)
    add_log_flags(parser.add_argument_group("a log of scores, without a MODEL").add_argument)
    add_network_flags(parser.add_argument_group("a network on images or waveforms").add_argument)
    add = parser.add_argument_group("reproducing the paper, and not for deciding on a model").add_argument
    add("--variant", choices=WDBC_VARIANTS + MIMIC_VARIANTS, metavar="V", help="one of the paper's models: %(choices)s")
    add(
        "--profile",
        choices=("strict", "published", "described"),
        default="strict",
        help="published follows the paper's code, and described its prose (default: %(default)s)",
    )


def add_require(add: Callable[..., object]) -> None:
    add(
        "--require",
        type=str.upper,
        choices=("PRODUCTION", "CONDITIONAL"),
        help="exit with 1 unless the verdict is at least this",
    )


def check(args: Namespace, more_outputs: Sequence[Path] = ()) -> None:
    if args.fail_under is not None and not 0 <= args.fail_under <= 100:
        raise InputError(f"--fail-under must be from 0 to 100; got {args.fail_under}")
    if args.model and args.variant:
        raise InputError("give a MODEL or --variant, not both")
    check_log_flags(args)
    check_network_flags(args)
    if not is_log(args) and not is_network(args):
        check_table_flags(args, args.model or (args.variant if args.variant in MIMIC_VARIANTS else None), "a MODEL")
    if args.profile != "strict" and (
        given := [n for n in ("epsilon", "threat", "exposure", "accept") if getattr(args, n) not in (None, [])]
    ):
        raise InputError(f"--{given[0]} belongs to the strict profile; the paper's step is changed by --set epsilon=X")
    if args.exposure and not (args.model or args.variant):
        raise InputError("--exposure needs one model: give a MODEL or --variant")
    if args.exposure and args.model and not (args.train or args.data):
        raise InputError("--exposure is that of the training rows, so it needs --train")
    inputs = [args.model if isinstance(args.model, Path) else None, args.threat, *input_files(args)]
    check_outputs([args.json, args.html, args.exposure, args.store, *more_outputs], inputs)


def subjects(args: Namespace, progress: Progress) -> Iterator[Subject]:
    from superred_claims.sps._paper.variants import variant

    if args.model is None and args.train is None:
        for name in [args.variant] if args.variant else WDBC_VARIANTS:
            progress.step(f"Training {name}")
            yield variant(name, threshold=args.threshold)
        return
    progress.step("Reading the model and its tables" if args.model else f"Training {args.variant}")
    yield subject_from_flags(args, args.model or args.variant, args.threshold)


def subjects_of_any_kind(args: Namespace, progress: Progress) -> Iterator[Subject | Log | Network]:
    if is_network(args):
        progress.step(f"Reading the {args.kind}s, and asking the model about them")
        yield network_from_flags(args)
    elif is_log(args):
        progress.step("Reading the log")
        yield log_from_flags(args)
    else:
        yield from subjects(args, progress)


def _forecast(rows: int, quota: Quota, name: str) -> str:
    pace = "" if quota.per_minute is None else f", and {quota.per_minute:g} requests a minute"
    return f"up to about {rows:,} rows go to {name}, with at most {quota.batch:,} in a request{pace}"


def write_reports(args: Namespace, reports: Sequence[Any]) -> None:
    from superred_claims import sps

    if args.json:
        by_name = {report.subject["name"]: report.to_dict() for report in reports}
        write_json(args.json, by_name if len(reports) > 1 else reports[0].to_dict())
    if args.html:
        write_file(args.html, sps.to_html(*reports))


def _run(args: Namespace) -> int:
    check(args)
    from superred_claims import sps
    from superred_claims.sps._cli.settings import profile_from_flags
    from superred_claims.sps._pages.terminal import show

    profile = profile_from_flags(args)
    reports = []
    with Progress() as progress:
        for subject in subjects_of_any_kind(args, progress):
            progress.step(f"Planning the audit of {subject.name}")
            quota = subject.classifier.adapted.quota if isinstance(subject, sps.Subject) else None
            if quota:
                say("forecast", _forecast(sps.forecast(subject, profile), quota, subject.name))
            if isinstance(subject, sps.Network):
                passes = sps.forecast(subject, profile)
                minutes = math.ceil(passes * subject.seconds_a_pass / 60)
                say(
                    "forecast",
                    f"up to about {passes:,} passes through {subject.name}, or {minutes:,} min at this speed",
                )
            reports.append(sps.run(subject, profile, plugins=[progress], store=args.store))
            if quota:
                say("sent", f"{quota.sent:,} rows")
    try:
        write_reports(args, reports)
        for report in reports:
            for component, reason in report.unmeasured.items():
                raise InputError(f"no score for {report.subject['name']}: {component} could not be measured: {reason}")
        if args.exposure and isinstance(profile, sps.StrictProfile) and isinstance(subject, sps.Subject):
            with Progress() as progress:
                progress.step("Measuring each training row's exposure")
                exposed = sps.exposure(subject, profile)
            write_file(args.exposure, exposed.set_axis(range(1, len(exposed) + 1)).to_csv(index_label="row"))
    finally:
        show(reports, console())  # last, since a closed pipe ends the command; and even if a file could not be written
    return max([gate(args, report, report.subject["name"]) for report in reports])


def gate(args: Namespace, report: Report, name: object) -> int:
    """The exit status by --fail-under and --require. It says why a gate was missed."""
    reasons = [] if args.fail_under is None else report._shortfalls(args.fail_under)
    if args.require and not report.meets(args.require):
        reasons.append(f"is {report.verdict}, and {args.require} is required")
    if reasons:
        say("gate missed", f"{name} {' and '.join(reasons)}")
    return 1 if reasons else 0


AUDIT = Command(
    help="Say whether a clinical prediction model is fit to deploy.",
    configure=configure,
    run=_run,
    group="audit a model",
)
