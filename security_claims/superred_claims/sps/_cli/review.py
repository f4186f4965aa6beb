"""`superred review`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from superred import Command
from superred.command import add_store, say
from superred.junit import add_junit, begin_junit, write_junit
from superred_claims.sps._cli.flags import add_option, options_in
from superred_claims.sps._cli.loading import load_libraries
from superred_claims.sps._request.parts import Outputs
from superred_claims.sps._request.request import CONSENTS, OPTIONS


def _configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 every gate met, 1 a model is NOT RECOMMENDED or misses another gate, "
        "2 a faulty file, an acceptance that is too broad, or an audit that could not be completed."
    )
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a TOML file of the use, the models and the test tables")
    add("--json", type=Path, metavar="F", help="write the verdicts, the differences and every audit as JSON")
    add("--html", type=Path, metavar="F", help="write the record of the decision, with every audit behind a link")
    add("--cards", type=Path, metavar="DIR", help="write a CHAI Applied Model Card for each model into this folder")
    add_junit(parser)
    add_store(parser)
    for name in ("require", *CONSENTS):
        add_option(add, OPTIONS[name])
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler, which gets the models and the patients' rows")


def _run(args: Namespace) -> int:
    begin_junit(args.junit)
    load_libraries()
    from superred_claims.sps._jobs.review.report import reviews_page
    from superred_claims.sps._jobs.review.requested import reviews_of, write_reviews
    from superred_claims.sps._sections.junit import audit_cases

    outputs = Outputs(json=args.json, html=args.html, store=args.store).from_here()
    cards = args.cards and args.cards.expanduser().absolute()
    flags = options_in(args)
    granted = [name for name in CONSENTS if flags[name]]
    reviews = reviews_of(args.files, granted, outputs, cards, junit=args.junit, cluster=args.cluster)
    try:
        write_reviews(reviews, outputs, cards)
    finally:
        reviews_page(reviews).show()
    errors = [line for each in reviews for line in each.errors()]
    misses = [line for each in reviews for line, _ in each.misses(flags.get("require"))]
    for kind, lines in (("gate missed", misses), ("error", errors)):
        for line in lines:
            say(kind, line)
    status = 2 if errors else int(bool(misses))
    cases = (case for each in reviews for report in each.audits for case in audit_cases(report))
    write_junit(args.junit, cases, status, [*errors, *misses])
    return status


REVIEW = Command(
    help="Audit several models on several tables, for a decision.",
    configure=_configure,
    run=_run,
    group="audit a model",
)
