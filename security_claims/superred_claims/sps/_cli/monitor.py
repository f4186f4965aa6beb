"""`superred monitor`."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from superred import Command, InputError
from superred.command import Once, add_store, check_outputs, console, say, write_json
from superred.files import write_file
from superred.progress import Progress
from superred_claims.sps._cli.flags import (
    LOADING,
    add_elsewhere_flags,
    add_input_flags,
    add_table_flags,
    flags_given,
    input_files,
    model_source,
    positive_and_levels,
    sheets_by_table,
)

_PASSED_ON = ("at", "every", "risk", "threshold", "label", "outcome_after", "patient", "drop", "score", "missing")
_ALSO_PASSED_ON = ("codes", "split", "event_at", "date_order", "store")
_ONLY_OF_AN_AUDIT = ("groups", "epsilon", "threat", "lead")


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "--test is the reference: the rows on which the model was accepted. Censored outcomes (--time, --horizon) are "
        "refused. Exit status: 0 no finding, 1 a finding in the latest period with enough rows or after it, "
        "2 bad input or no period with enough rows."
    )
    add = parser.add_argument
    add("model", nargs="?", type=model_source, metavar="MODEL", help="the audited model, as a file or a URL")
    add("--log", action=Once, type=Path, metavar="F", help="the logged rows: time, --risk, inputs and any outcomes")
    add("--at", metavar="COL", help="the log's column of times")
    add("--every", metavar="N", help="month (the default), week, quarter, or a number of days or of --at's own units")
    add("--threshold", type=float, metavar="RISK", help="the risk from which the model raises an alert")
    add("--patient", metavar="COL", help="the patients' ids, if a patient may have several rows")
    add("--outcome-after", metavar="D", help="how long an outcome takes to be known: 30d, or a number in --at's units")
    add("--event-at", metavar="COL", help="the event's time, which is not watched")
    add("--date-order", type=str.lower, choices=("dmy", "mdy"), help="how to read a date such as 01/02/2024")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change a limit, such as alerts.fold=2")
    add("--accept", action="append", default=[], metavar="ID=REASON", help="this finding no longer fails the gate")
    add("--json", type=Path, metavar="F", help="write the report as JSON")
    add("--html", type=Path, metavar="F", help="write the report as one printable page")
    add_store(parser)
    as_in_an_audit = parser.add_argument_group("the model and the reference, as in an audit").add_argument
    for add_flags in (add_table_flags, add_input_flags, add_elsewhere_flags):
        add_flags(as_in_an_audit)
    for name in _ONLY_OF_AN_AUDIT:
        add(f"--{name}", help=SUPPRESS)


def _check(args: Namespace) -> None:
    if args.log is None or (args.test is None) == (args.data is None):
        raise InputError("give the log with --log, and the reference with either --test, or --data and --split")
    if (args.data is None) != (args.split is None):
        raise InputError("--data and --split go together: one table, and its column that marks the test rows")
    if given := flags_given(args, "time", "horizon", "censored"):
        raise InputError(
            f"monitor cannot allow for censoring, so it takes no {given[0]}. Leave out the MODEL, give as --label "
            "whether the event came by the horizon, and give the horizon as --outcome-after"
        )
    if args.model is None and (given := flags_given(args, "trust_pickle", "levels", *LOADING)):
        raise InputError(f"{given[0]} needs a MODEL")
    model = args.model if isinstance(args.model, Path) else None
    check_outputs([args.json, args.html, args.store], [model, args.log, *input_files(args)])
    if given := flags_given(args, "train", *_ONLY_OF_AN_AUDIT):
        say("note", f"only an audit uses {', '.join(given)}")


def _run(args: Namespace) -> int:
    _check(args)
    from superred_claims import sps
    from superred_claims.sps._cli.settings import checks_from_flags, pairs
    from superred_claims.sps._jobs.monitor.render import show
    from superred_claims.sps._jobs.monitor.run import installed_checks

    loading = ("trust_pickle", *LOADING) if args.model else ()
    with Progress() as progress:
        progress.step("Holding the log to the reference")
        report = sps.monitor(
            args.model,
            args.test or args.data,
            args.log,
            **positive_and_levels(args),
            sheets=sheets_by_table(args.sheet, ["test", "log"]),
            checks=checks_from_flags(installed_checks(), args.set),
            accept=dict(pairs(args.accept)),
            **{name: getattr(args, name) for name in (*_PASSED_ON, *_ALSO_PASSED_ON, *loading)},
        )
    try:
        if args.json:
            write_json(args.json, report.to_dict())
        if args.html:
            write_file(args.html, report.to_html())
    finally:
        show(report, console())
    if report.incomplete:
        say("incomplete", report.incomplete)
    elif report.exit_status:
        found = (each.id for period in report.current for each in period.findings if not each.accepted)
        say("gate missed", f"{report.name} has {', '.join(dict.fromkeys(found))}")
    return report.exit_status


MONITOR = Command(
    help="Hold each period of a model's log to the rows that it was accepted on.",
    configure=configure,
    run=_run,
    group="audit a model",
)
