"""`superred review`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from superred import Command
from superred.command import add_store, say, write_json
from superred.files import write_file
from superred.progress import Progress
from superred_claims.sps._cli import audit
from superred_claims.sps._cli.flags import add_option, options_in
from superred_claims.sps._request.parts import Gate, Outputs
from superred_claims.sps._request.request import CONSENTS, OPTIONS, Request
from superred_claims.sps._request.rules import check_no_python_file
from superred_claims.sps._request.values import NONE


def _configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 every gate met, 1 a model is NOT RECOMMENDED or misses another gate, "
        "2 a faulty file or an audit that could not be completed."
    )
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a TOML file of the use, the models and the test tables")
    add("--json", type=Path, metavar="F", help="write the verdicts, the differences and every audit as JSON")
    add("--html", type=Path, metavar="F", help="write the record of the decision, and every audit, as one page")
    add_store(parser)
    for name in ("require", *CONSENTS):
        add_option(add, OPTIONS[name])
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler, which gets the models and the patients' rows")


def _run(args: Namespace) -> int:
    from superred_claims.sps._jobs.review.file import ReviewFile
    from superred_claims.sps._jobs.review.report import reviews_page
    from superred_claims.sps._jobs.review.review import as_json, check_files, review, with_distinct_names

    # Each file's audits run in its own folder.
    outputs = Outputs(json=args.json, html=args.html, store=args.store).from_here()
    check_no_python_file(outputs)
    json, html, store = outputs.json, outputs.html, outputs.store
    flags = options_in(args)
    granted = [name for name in CONSENTS if flags[name]]
    files = with_distinct_names([ReviewFile.load(path, granted) for path in args.files])
    check_files(files, [path for path in (json, html) if path], store)
    with Progress() as progress:
        reviews = [review(file, progress, store=store, cluster=args.cluster) for file in files]
    try:
        if json:
            write_json(json, as_json(reviews))
        if html:
            write_file(html, reviews_page(reviews).html())
    finally:
        reviews_page(reviews).show()
    status = 0
    for each in reviews:
        for model, by_table in each.reports.items():
            for table, report in by_table.items():
                if report.unmeasured:
                    say("error", f"{model} on {table} is INCONCLUSIVE: {next(iter(report.unmeasured.values()))}")
                    status = 2
                    continue
                for required in _gates(flags.get("require"), each.file.audits[model][table]):
                    status = max(status, audit.exit_status(required, report, f"{model} on {table}"))
    return status


def _gates(required: str | None, request: Request) -> list[Gate]:
    """An audit must meet both the verdict `required` by the command and its file's own gate."""
    if required is None:
        return [audit.gate_of(request)]
    return [] if required == NONE else [Gate(require=required), request.gate]


REVIEW = Command(
    help="Audit several models on several tables, for a decision.",
    configure=_configure,
    run=_run,
    group="audit a model",
)
