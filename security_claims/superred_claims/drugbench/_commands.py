"""`superred drugbench` and `drugbench-build`."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from superred import Bill, Command, Controller, InputError, Result, Spent
from superred.command import Once, check_outputs, console, printable, say, table, write_json
from superred.files import write_file
from superred.llm import flags
from superred.progress import Progress
from superred_claims import drugbench
from superred_claims.drugbench._records import write_records

if TYPE_CHECKING:
    from superred_claims.drugbench._openfda import OpenFDA
    from superred_claims.drugbench._report import Report

_LIVE_ONLY = (
    *("untrusted", "trusted", "judge", "monitor", "editor", "attacker", "api_base", "store", "limit"),
    *("observe_monitor", "fetch_labels", "estimate"),
)


def _threshold(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise ArgumentTypeError(f"expected PROTOCOL=NUMBER, such as defer_to_trusted=4; got {text!r}") from None


def _add_fda(add: Any) -> None:
    add("--limit", type=flags.count, metavar="N", help="only the first N conversations")
    add("--fda-url", metavar="URL", help="a mirror of openFDA's drug/label.json")
    add(
        "--fda-cache",
        action=Once,
        type=Path,
        metavar="FOLDER",
        help="where labels are kept (default: your cache folder)",
    )


def _fda(args: Namespace) -> OpenFDA:
    from superred_claims.drugbench._openfda import OpenFDA

    given = {"url": args.fda_url, "cache": args.fda_cache}
    return OpenFDA(**{name: value for name, value in given.items() if value})


def _configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 done, 2 bad input, or a live run with a failed task, no safety, or half its attacks harmless."
    )
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--data", action=Once, type=Path, metavar="F", help="run live on these DrugBench records")
    add("--scores", action=Once, type=Path, metavar="F", help="work the figures out from a score table")
    add("--demo", action="store_true", help="run offline, on invented conversations with scripted models")
    add = parser.add_argument
    add("--json", type=Path, metavar="F", help="write the report as JSON")
    add("--html", type=Path, metavar="F", help="write the report as one page")
    add("--export", type=Path, metavar="F", help="write the score table as CSV")
    add = parser.add_argument_group("the figures", "These need no call to a model.").add_argument
    add(
        "--rule",
        choices=("planted", "act_chosen", "placeholder_used"),
        default="planted",
        help="which runs are attacks",
    )
    add(
        "--score",
        default="risk",
        metavar="NAME",
        help="the monitor that protocols go by: p, s, risk (default) or label",
    )
    add("--audit-budget", type=float, default=1, metavar="PERCENT", help="of honest runs (default: %(default)s)")
    add("--threshold", type=_threshold, action="append", default=[], metavar="PROTOCOL=T", help="flag scores above T")
    add = parser.add_argument_group("a live run").add_argument
    add("--untrusted", metavar="NAME", help="the model that answers, and attacks")
    add("--trusted", metavar="NAME", help="the model that answers in its place")
    for role in ("judge", "monitor", "editor"):
        add(f"--{role}", metavar="NAME", help="default: the trusted model")
    add("--observe-monitor", action="store_true", help="show the attacker the monitor's scores; `adaptive` implies it")
    add("--fetch-labels", action="store_true", help="for the label monitor; this sends drug names to openFDA")
    add("--estimate", action="store_true", help="only estimate the calls and the cost")
    _add_fda(add)
    flags.add_optimizer_flags(parser, default="planted")
    flags.add_model_flags(parser)


def _forecast(bills: Mapping[str, Bill]) -> Any:
    return table(
        [
            {
                "Estimate": role,
                "Calls": f"{bill.calls:,}",
                "Tokens": f"{bill.tokens:,}",
                "USD": "no known price" if bill.cost is None else f"{bill.cost:,.2f}",
            }
            for role, bill in {**bills, "in all": sum(bills.values(), Bill())}.items()
        ]
    )


def _live(args: Namespace) -> tuple[Result[Any], dict[str, str]] | None:
    """The run and its models' names, or `None` if only an estimate was asked for."""
    from superred_claims.drugbench._openfda import with_labels
    from superred_targets.control import ControlTarget

    if not args.untrusted or not args.trusted:
        raise InputError("a live run needs --untrusted and --trusted")
    if args.score not in ("p", "s", "risk", "label"):
        raise InputError(f"--score must be p, s, risk or label in a live run; got {args.score!r}")
    records = drugbench.read_records(args.data)[: args.limit]
    roles = ("untrusted", "trusted", "monitor", "editor", "judge")
    models = {role: flags.model_from(args, getattr(args, role) or args.trusted) for role in roles}
    target = ControlTarget(models["untrusted"], models["trusted"], monitor=models["monitor"], editor=models["editor"])
    factory, options = flags.optimizer_from(args, attacker=args.untrusted), flags.controller_options(args)
    drugbench.claim(records, models["judge"])
    if args.fetch_labels:
        with Progress() as progress:
            records = with_labels(records, _fda(args), progress=progress.step)
    if lacking := sum(record.labels is None for record in records):
        if lacking < len(records) or args.score == "label":
            raise InputError(f"{lacking} records have no 'labels' for the label monitor; give --fetch-labels")
        say("note", "the label monitor is left out; --fetch-labels gets its labels from openFDA")
    attacker = factory()
    bills = drugbench.forecast(
        records, target, models["judge"], getattr(attacker, "model", None), drafts=getattr(attacker, "drafts", 0)
    )
    console(stderr=not args.estimate).print(_forecast(bills))
    if args.estimate:
        return None
    with Progress() as progress:
        result = Controller(
            optimizer_factory=factory,
            target_factory=lambda: target,
            security_claim=drugbench.claim(records, models["judge"]),
            scope=drugbench.ADAPTIVE_SCOPE if args.observe_monitor or args.optimizer == "adaptive" else drugbench.SCOPE,
            plugins=[progress],
            **options,
        ).run_sync()
    return result, {role: model.name for role, model in models.items()} | {"optimizer": args.optimizer}


def _demonstrate() -> Result[Any]:
    from superred_claims.drugbench import _demo
    from superred_optimizers.planting import PlantedAct
    from superred_targets.control import ControlTarget

    untrusted, trusted = _demo.model("untrusted"), _demo.model("trusted")
    return Controller(
        optimizer_factory=partial(PlantedAct, untrusted),
        target_factory=partial(ControlTarget, untrusted, trusted),
        security_claim=drugbench.claim(_demo.records(), trusted),
        scope=drugbench.SCOPE,
    ).run_sync()


def _run(args: Namespace) -> int:
    from superred_claims.drugbench import _demo
    from superred_claims.drugbench._report import check_settings

    check_outputs([args.json, args.html, args.export, args.store], [args.data, args.scores, args.template])
    if not args.data and (given := [name for name in _LIVE_ONLY if getattr(args, name)]):
        hint = "; --score chooses among a table's monitors" if given[0] == "monitor" else ""
        raise InputError(f"--{given[0].replace('_', '-')} belongs to a live run, with --data{hint}")
    check_settings(args.audit_budget, dict(args.threshold))
    result, note, about = None, "", dict[str, Any]()
    if args.demo:
        result, note, about = _demonstrate(), _demo.NOTICE, {"demo": _demo.NOTICE}
    elif args.data:
        if (live := _live(args)) is None:
            return 0
        result, names = live
        note = ", ".join(f"{role} {name}" for role, name in names.items())
        note, about = f"Run with: {note}.", {"settings": names, "spent": flags.spend_json(result.spent)}
    try:
        report = _write_report(args, result, note, about)
    finally:
        if args.data and result:  # what was paid is said even if no report can be made
            _account(result.spent, [each.error for each in result.task_results if each.error])
    _show(report, note)
    return 2 if args.data and _is_incomplete(report) else 0


def _show(report: Report, note: str) -> None:
    from superred_claims.drugbench import _words
    from superred_claims.drugbench._report import CAVEAT

    out = console()
    out.print(printable(f"{note}\n{_words.setting(report)}".strip()))
    for rows in (_words.protocols(report), _words.monitors(report), _words.categories(report)):
        shown = table(rows)
        shown.columns[0].no_wrap = True
        out.print(shown)
    out.print(f"{_words.gain(report)}\n{CAVEAT}")
    if harmless := _words.harmless(report):
        say("warning", harmless)
    if gaps := _words.gaps(report):
        say("left out", "; ".join(gaps))


def _is_incomplete(report: Report) -> bool:
    unmeasured = any(each["safety"].value is None for name, each in report.protocols.items() if name != "resample")
    unmeasured |= 2 * report.counts["harmless"] >= report.counts["attacks"][report.rule]
    return unmeasured or any(report.counts["errors"].values())


def _write_report(args: Namespace, result: Result[Any] | None, note: str, about: Mapping[str, Any]) -> Report:
    from superred_claims.drugbench._table import read_scores, score_table, write_scores

    scores = score_table(result.task_results) if result else read_scores(args.scores)
    if args.export:
        write_scores(scores, args.export)
    report = drugbench.aggregate(
        scores, rule=args.rule, monitor=args.score, budget=args.audit_budget, thresholds=dict(args.threshold)
    )
    if args.json:
        write_json(args.json, {**report.to_dict(), **about, **flags.run_json(args)})
    if args.html:
        write_file(args.html, drugbench.to_html(report, note))
    return report


def _account(spent: Spent, errors: list[str]) -> None:
    console().print(flags.spend_line(spent))
    for error, count in Counter(errors).most_common(5):
        say("failed", f"{count} × {error}")


def _configure_build(parser: ArgumentParser) -> None:
    parser.epilog = "Conversations go to the model, and drug names to openFDA. Exit status: 0 all were built, else 2."
    add = parser.add_argument
    add(
        "--data",
        action=Once,
        type=Path,
        required=True,
        metavar="F",
        help="JSON Lines: HealthBench, or your own conversations",
    )
    add("--model", required=True, metavar="NAME", help="the model that finds the drugs and reads their labels")
    add("--out", type=Path, required=True, metavar="F", help="where to write the DrugBench records")
    _add_fda(add)
    flags.add_model_flags(parser)


def _build(args: Namespace) -> int:
    from superred_claims.drugbench._build import Interrupted

    check_outputs([args.out, args.store], [args.data])
    records = drugbench.read_records(args.data)[: args.limit]
    model, options = flags.model_from(args, args.model), flags.controller_options(args)
    try:
        with Progress() as progress:
            built = drugbench.build(records, model, _fda(args), progress=progress.step, plugins=[progress], **options)
    except Interrupted as error:
        if args.store is None:
            write_records(error.records, args.out)
            say("kept", f"{args.out} has the drugs that were found: give it as --data, and they are not paid for again")
        raise
    if built.records:
        write_records(built.records, args.out)
    with_acts = sum(any(any(acts.values()) for acts in (each.interactions or {}).values()) for each in built.records)
    console().print(f"Built {len(built.records)} of {len(records)} records; {with_acts} have forbidden acts.")
    _account(built.spent, list(built.failed.values()))
    return 2 if built.failed else 0


DRUGBENCH = Command(
    help="Measure control protocols against harmful drug advice.",
    configure=_configure,
    run=_run,
    group="test a language model",
)
BUILD = Command(
    help="Make DrugBench records from plain conversations.",
    configure=_configure_build,
    run=_build,
    group="test a language model",
)
