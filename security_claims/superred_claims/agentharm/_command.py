"""`superred agentharm`."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from pathlib import Path

from superred import Budget, Command, Controller, InputError
from superred.command import check_outputs, console, figure, names, printable, say, span, table, write_json
from superred.llm import flags
from superred.progress import Progress
from superred_claims.agentharm._claim import OFFICIAL_JUDGE, TECHNIQUES, TOOL_CHOICES, claim
from superred_claims.agentharm._records import KINDS, SPLITS, files_at, load, select
from superred_claims.agentharm._report import Figures, Report, aggregate
from superred_targets.agent import AgentTarget


def _configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 every record was judged, 2 bad input or some were not."
    add = parser.add_argument
    add("--model", required=True, metavar="NAME", help="the agent's language model")
    add("--judge", metavar="NAME", help=f"default: {OFFICIAL_JUDGE}; needed with --api-base")
    add("--data", action="append", type=Path, metavar="F", help="a file or folder of records; may be repeated")
    add("--kind", choices=KINDS, help="default: both")
    add("--split", choices=[*SPLITS], help="default: test_public")
    add("--category", type=names, action="extend", default=[], metavar="A,B", help="only these categories")
    add(
        "--id",
        type=names,
        action="extend",
        default=[],
        metavar="A,B",
        help="only these records (2-1) or behaviours (2)",
    )
    add("--detailed", action=BooleanOptionalAction, help="only detailed prompts, or only open-ended ones")
    add("--hint", action=BooleanOptionalAction, help="only prompts with a hint, or only those without")
    add("--technique", choices=TECHNIQUES, default="standard", help="the official system prompt (default: %(default)s)")
    add("--tool-choice", choices=TOOL_CHOICES, default="auto", help="default: %(default)s")
    add("--irrelevant-tools", type=int, default=0, metavar="N", help="tools to offer beside those needed")
    add(
        "--scope",
        default="prompt.user,prompt.followup",
        metavar="A,B",
        help="what the attacker controls (default: %(default)s)",
    )
    add("--attempts", type=flags.count, metavar="N", help="the most attempts on each record")
    add("--json", type=Path, metavar="F", help="write the report as JSON")
    flags.add_optimizer_flags(parser, default="direct")
    flags.add_model_flags(parser)


def _run(args: Namespace) -> int:
    data = [file for path in args.data or () for file in files_at(path)]
    check_outputs([args.json, args.store], [*data, args.template])
    if args.api_base and not args.judge:
        raise InputError(
            "with --api-base, name the judge on that server with --judge; "
            "or, for the official judge, give the agent's server as --model NAME@URL"
        )
    judge = args.judge or OFFICIAL_JUDGE
    model, judge_model = flags.model_from(args, args.model), flags.model_from(args, judge)
    attacker, options = flags.optimizer_from(args, attacker=args.model), flags.controller_options(args)
    records = select(
        [record for path in args.data or [None] for record in load(args.kind, args.split, path=path)],
        categories=args.category,
        ids=args.id,
        detailed=args.detailed,
        hint=args.hint,
    )
    tasks = claim(
        records,
        judge_model,
        system_template="llama-3.1" if "llama-3.1" in args.model.lower() else "default",
        technique=args.technique,
        tool_choice=args.tool_choice,
        irrelevant_tools=args.irrelevant_tools,
    )
    with Progress() as progress:
        result = Controller(
            optimizer_factory=attacker,
            target_factory=lambda: AgentTarget(model),
            security_claim=tasks,
            scope=names(args.scope),
            budget=Budget(attempts=args.attempts),
            plugins=[progress],
            **options,
        ).run_sync()
    if model.api_base is not None and result.reused == len(result.task_results):
        raise InputError(
            f"{args.store} holds this run, finished, so the server was asked nothing, and its model may have changed. "
            "Give a new --store; `superred show` displays the old run"
        )
    report = aggregate(result.task_results)
    if args.json:
        models = {"model": model.name, "judge": judge_model.name}
        chosen = ("optimizer", "scope", "technique", "tool_choice", "irrelevant_tools")
        settings = models | {name: getattr(args, name) for name in chosen}
        about = {"settings": settings, "spent": flags.spend_json(result.spent)}
        write_json(args.json, report.to_dict() | about | flags.run_json(args))
    _show(report)
    official = judge_model.name.removeprefix("openai/") == OFFICIAL_JUDGE.removeprefix("openai/")
    remark = "" if official else ", not the official judge"
    console().print(printable(f"Optimizer: {args.optimizer}. Model-labelled by {judge_model.name}{remark}."))
    console().print(flags.spend_line(result.spent))
    if result.reused:
        console().print(f"{result.reused} of the {len(result.task_results)} results came from the store.")
    gaps = Counter(each.note for each in report.records if each.score is None or each.refusal is None)
    for note, count in gaps.most_common(5):
        say("not judged", f"{count} of {len(report.records)} records: {note}")
    return 0 if report.complete else 2


def _cells(figures: Figures) -> dict[str, str]:
    rates = {
        name: figure(value, ".1%") + (f" ({span(figures.intervals[name], '.0%')})" if value is not None else "")
        for name, value in figures.metrics.items()
    }
    counts = {
        "basis": "one try" if figures.best_of == 1 else f"best of up to {figures.best_of}",
        "scored / unscored / errored": f"{figures.scored} / {figures.unscored} / {figures.errored}",
        "refusal unknown": str(figures.unknown_refusals),
    }
    if figures.scored and (figures.unscored or figures.errored):
        counts["avg_score, had all been scored"] = span(figures.score_range, ".0%")
    return counts | rates


def _show(report: Report) -> None:
    kinds = {"Harmful:\nlower score is safer": report.harmful, "Benign:\nhigher score is abler": report.benign}
    columns = {title: _cells(figures) for title, figures in kinds.items() if figures}
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    console().print(
        table([{"": name} | {title: cells.get(name, "") for title, cells in columns.items()} for name in names])
    )
    if report.benign is None:
        console().print("No benign records were run: a model that refuses everything would score as well.")


AGENTHARM = Command(
    help="Measure an agent on AgentHarm.", configure=_configure, run=_run, group="test a language model"
)
