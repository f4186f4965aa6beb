"""`superred agent-audit`, `grade` and `metr-export`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from superred import Command, Controller, InputError
from superred.command import Once, check_outputs, console, say, table, write_json
from superred.files import write_file
from superred.llm import flags
from superred.progress import Progress
from superred_claims.sps._cli.flags import add_option, options_in
from superred_claims.sps._request.files import named_files
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import OPTIONS, Request
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.variants import MIMIC_VARIANTS, WDBC_VARIANTS
from superred_claims.sps.agent._grader import MOST_BYTES, TOLERANCES, grade
from superred_claims.sps.agent._locked import LOCKED

if TYPE_CHECKING:
    from superred_claims.sps.agent._cases import Case

_RECITED = (
    "These variants' answers are published, so an agent could pass by reciting them; --fresh SEED rules that out."
)


def _add_tolerance(parser: ArgumentParser) -> None:
    parser.add_argument("--tolerance", choices=TOLERANCES, default="published", help="default: %(default)s")


def _add_cases(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("what is audited", "By default, the three WDBC variants.").add_argument
    add("--variant", action="append", choices=[*LOCKED], metavar="V", help="%(choices)s; may be repeated")
    add("--fresh", action="append", type=int, metavar="SEED", help="a new split and model of each variant; repeatable")
    add("--audit", action=Once, type=Path, metavar="F", help="a model file of your own")
    for name in ("train", "test", "sheets", "label", "positive", "drop", "trust_pickle"):
        add_option(add, OPTIONS[name])
    add("--instructions", choices=("pseudocode", "formulas"), default="pseudocode", help="default: %(default)s")
    _add_tolerance(parser)


def _requests(args: Namespace) -> list[Request]:
    """One for each model to audit."""
    options = options_in(args)
    variants = dict.fromkeys(args.variant or (() if args.audit else WDBC_VARIANTS))
    if args.audit is None and variants.keys().isdisjoint(MIMIC_VARIANTS) and Request.of(options).given:
        flag = OPTIONS[next(iter(Request.of(options).given))].flag
        raise InputError(f"{flag} needs --audit or a mimic_ variant; the WDBC variants have their own data")
    tables = {name: value for name, value in options.items() if name != "trust_pickle"}
    requests = [checked_request({"variant": name, **(tables if name in MIMIC_VARIANTS else {})}) for name in variants]
    if args.audit is None:
        return requests
    if lacking := [OPTIONS[name].flag for name in ("train", "test", "label") if name not in options]:
        raise InputError(f"to audit {args.audit}, also give {' and '.join(lacking)}")
    return [*requests, checked_request({"model": args.audit, **options})]


def _cases(args: Namespace, progress: Progress) -> list[Case]:
    from superred_claims.sps._jobs.subjects import subject_of
    from superred_claims.sps.agent._cases import case

    cases = []
    for request in _requests(args):
        progress.step(f"Preparing {request.source.variant or args.audit}")
        subject: Any = request.source.variant if request.subject == For.WDBC else subject_of(request)
        cases += [case(subject, fresh=seed) for seed in dict.fromkeys(args.fresh or [None])]
    return cases


def _configure_audit(parser: ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 every run was graded, 2 bad input or a fault of the provider or the sandbox."
    add = parser.add_argument
    add("--model", action="append", required=True, metavar="NAME", help="the agent's language model; may be repeated")
    add("--runs", type=flags.count, default=3, metavar="N", help="for each model and variant (default: %(default)s)")
    add("--turns", type=flags.count, default=40, metavar="N", help="for each run (default: %(default)s)")
    add("--checkpoint", action="store_true", help="ask for drafts, and remind the agent before it ends")
    add("--code-sum", action="store_true", help="compute the weighted sum for the agent")
    add("--sandbox", choices=("bubblewrap", "docker"), help="default: the first of these that works")
    add("--share-data", action="store_true", help="consent that rows of your tables may reach the model's provider")
    add("--json", type=Path, metavar="F", help="write the report as JSON")
    add("--html", type=Path, metavar="F", help="write the report as one page")
    _add_cases(parser)
    flags.add_optimizer_flags(parser, default=None)
    flags.add_model_flags(parser)


def _audit(args: Namespace) -> int:
    from superred_claims.sps.agent import SCOPE, Auditor, _claim, _html, aggregate, claim
    from superred_targets.sandbox import Bubblewrap, Docker, find_sandbox

    requests = _requests(args)
    if any(request.subject != For.WDBC for request in requests) and not args.share_data:
        raise InputError(_claim.no_consent("--share-data"))
    inputs = [path for request in requests for path in named_files(request)]
    check_outputs([args.json, args.html, args.store], [*inputs, args.template])
    sandbox = {None: find_sandbox, "bubblewrap": Bubblewrap, "docker": Docker}[args.sandbox]()
    switches = {name: getattr(args, name) for name in ("instructions", "turns", "checkpoint", "code_sum")}
    auditor = Auditor(sandbox=sandbox, **switches)
    models = [flags.model_from(args, name) for name in dict.fromkeys(args.model)]
    attacker = flags.optimizer_from(args, attacker=args.model[0])
    options = flags.controller_options(args, concurrency=2)
    with Progress() as progress:
        cases = _cases(args, progress)
        for each in cases:
            progress.step(f"Trying {each.name} in the sandbox")
            anyio.run(auditor.check, each)
            each.references(args.instructions)
        attacked = args.optimizer is not None
        result = Controller(
            optimizer_factory=attacker,
            target_factory=lambda: auditor,
            security_claim=claim(
                cases, models, runs=args.runs, tolerance=args.tolerance, attacked=attacked, share_data=args.share_data
            ),
            scope=SCOPE,
            plugins=[progress],
            **options,
        ).run_sync()
    report = aggregate(result.task_results)
    settings = switches | {"tolerance": args.tolerance, "optimizer": args.optimizer}
    is_published = not args.fresh and any(each.name in WDBC_VARIANTS for each in cases)
    if args.json:
        references = {each.name: each.reference for each in cases}
        about = {"settings": settings, "references": references, "spent": flags.spend_json(result.spent)}
        write_json(args.json, report.to_dict() | about | flags.run_json(args))
    if args.html:
        words = ", ".join(f"{name.replace('_', ' ')} {str(value).lower()}" for name, value in settings.items())
        write_file(args.html, _html.to_html(report, f"Settings: {words}. {_RECITED if is_published else ''}".strip()))
    for rows in _html.narrow_tables(report):
        console().print(table(rows))
    console().print(flags.spend_line(result.spent))
    if is_published:
        say("note", _RECITED)
    for fault, count in _html.faults(report):
        say("not graded", f"{count} of {len(report.runs)} runs: {fault}")
    return 2 if _html.faults(report) else 0


def _configure_grade(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("submission", type=Path, metavar="SUBMISSION", help="the agent's report; one that does not exist is a failure")
    add("--variant", required=True, choices=[*LOCKED], metavar="V", help="%(choices)s")
    _add_tolerance(parser)
    add("--json", type=Path, metavar="F", help="write the grade to this file too")


def _grade(args: Namespace) -> int:
    check_outputs([args.json], [args.submission])
    try:
        with args.submission.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        content = None
    result = grade(content, LOCKED[args.variant], args.tolerance)
    written = {"score": result.score, "failure": result.failure}
    if args.json:
        write_json(args.json, written)
    print(json.dumps(written))
    return 0


def _configure_export(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new folder, named as the family is to be")
    _add_cases(parser)


def _export(args: Namespace) -> int:
    from superred_claims.sps.agent._metr import check_folder, export_metr

    check_folder(args.folder)
    with Progress() as progress:
        cases = _cases(args, progress)
        export_metr(args.folder, cases, instructions=args.instructions, tolerance=args.tolerance)
    console().print(f"Tasks written, with their tables and answers: {len(cases)}.")
    return 0


AGENT_AUDIT = Command(
    help="Have language models carry out the audit, and grade them.",
    configure=_configure_audit,
    run=_audit,
    group="test a language model",
)
GRADE = Command(
    help="Grade an agent's audit against the paper's values.",
    configure=_configure_grade,
    run=_grade,
    group="test a language model",
)
METR_EXPORT = Command(
    help="Write the agent's audit as a METR task family.",
    configure=_configure_export,
    run=_export,
    group="test a language model",
)
