"""`superred threat`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from superred import Command
from superred.command import Once, names
from superred.files import check_outputs, write_file
from superred_claims.sps._cli.flags import add_option, options_in
from superred_claims.sps._request.request import OPTIONS, Request
from superred_claims.sps._request.values import NONE


def _configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--train", action=Once, type=Path, metavar="F", required=True, help="the rows that the model was trained on")
    add("--sheet", action=Once, metavar="NAME", help="the workbook's sheet that holds the table")
    add("--label", metavar="COL", help="the outcome column, which is left out")
    add("--drop", type=names, action="extend", default=[], metavar="A,B", help="other columns that are not features")
    for name in ("patient", "not_ids"):
        add_option(add, OPTIONS[name])
    add("--out", type=Path, metavar="F", help="a new file to write (default: print it)")


def _run(args: Namespace) -> int:
    from superred import InputError
    from superred_claims._tables.reader import read_table
    from superred_claims.sps._subjects.roles.identifiers import identifiers
    from superred_claims.sps._subjects.roles.people import who_they_are
    from superred_claims.sps._subjects.table.threat_template import threat_template
    from superred_claims.sps._subjects.tables import check_finite, without

    check_outputs([args.out], [args.train])
    if args.out and args.out.is_file():
        raise InputError(f"{args.out} exists, and may hold a clinician's edits; remove it, or name another file")
    table = read_table(args.train, label=args.label, text={name: [] for name in args.drop}, sheet=args.sheet)
    features = without(table, [*args.drop, *filter(None, [args.label])], "training")
    check_finite(features, "training")
    request = Request.of({**options_in(args), "groups": NONE})
    ids = [name for name in identifiers(table, request) if name in features]
    patients = who_they_are(None, table, request, []).patients
    text = threat_template(features, ids, patients[1] if patients else None)
    if args.out:
        write_file(args.out, text)
        print(f"Wrote {args.out}. Edit it, then give it to `superred audit` with --threat.")
    else:
        sys.stdout.write(text)
    return 0


THREAT = Command(
    help="Write a threat file for a clinician to edit.", configure=_configure, run=_run, group="audit a model"
)
