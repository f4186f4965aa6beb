"""`superred harden`."""

from __future__ import annotations

import io
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from attrs import evolve

from superred import Command, InputError
from superred.command import console, printable, write_json
from superred.files import write_file
from superred.progress import Progress
from superred_claims.sps._cli import audit
from superred_claims.sps._request.url import as_url

_FORMATS = (".skops", ".joblib", ".pkl")
_PREPROCESSED = (
    "The better model does its own preprocessing. Give it the raw columns, and audit it without --preprocess: "
    "columns that are prepared twice give wrong risks."
)


def _configure(parser: ArgumentParser) -> None:
    audit.configure(parser)
    parser.epilog = (
        "It has the flags of `superred audit`, but MODEL must be a model of a table that runs here: it refuses a URL, "
        "a log, a network, --python, --sandbox, --score, --exposure and --profile. "
        "Exit status: 0 a better model was written, 1 none was found or it misses the gate, "
        "2 bad input or an audit that could not be completed."
    )
    add = parser.add_argument
    add("--out", type=Path, metavar="F", required=True, help=f"the better model, as {', '.join(_FORMATS)}")
    add("--same-family", action="store_true", help="do not try a logistic regression in the model's place")
    add("--max-auroc-loss", type=float, default=0.01, metavar="X", help="default: %(default)s")
    add("--max-net-benefit-loss", type=float, default=0.005, metavar="X", help="default: %(default)s")


def _beside(out: Path) -> tuple[Path, Path]:
    """Where the code that rebuilds the model goes, and its input ranges."""
    return out.with_suffix(".rebuild.py"), out.with_suffix(".ranges.json")


def _check(args: Namespace) -> None:
    if not (args.model or args.variant):
        raise InputError("give the MODEL to harden")
    if args.kind != "table":
        raise InputError("only a model of a table can be hardened")
    if args.python or args.sandbox or as_url(args.model):
        raise InputError(
            "a model that runs elsewhere cannot be hardened: each remedy is built and saved with this environment's "
            "scikit-learn, around the model or a refit of it. Train it here, or act on the findings of `superred audit`"
        )
    if args.profile != "strict" or args.exposure:
        raise InputError(f"{'--exposure' if args.exposure else '--profile'} belongs to `superred audit`")
    if args.out.suffix.lower() not in _FORMATS:
        raise InputError(f"--out must end in {' or '.join(_FORMATS)}; got {args.out}")
    for flag, loss in (("auroc", args.max_auroc_loss), ("net-benefit", args.max_net_benefit_loss)):
        if not 0 <= loss <= 1:
            raise InputError(f"--max-{flag}-loss must be from 0 to 1; got {loss}")
    audit.check(args, [args.out, *_beside(args.out)])


def _saved(model: Any, path: Path) -> bytes:
    if path.suffix.lower() == ".skops":
        import skops.io

        return bytes(skops.io.dumps(model))
    import joblib

    joblib.dump(model, content := io.BytesIO())
    return content.getvalue()


def _run(args: Namespace) -> int:
    _check(args)
    from superred_claims import sps
    from superred_claims.sps._cli.settings import profile_from_flags
    from superred_claims.sps._jobs.harden.render import hardening_page, show

    profile, losses = (
        profile_from_flags(args),
        sps.Losses(auroc=args.max_auroc_loss, net_benefit=args.max_net_benefit_loss),
    )
    assert isinstance(profile, sps.StrictProfile)
    with Progress() as progress:
        [subject] = audit.subjects(args, progress)
        options = {"say": progress.step, "plugins": [progress], "store": args.store}
        hardening = sps.harden(subject, profile, same_family=args.same_family, losses=losses, **options)
    if args.preprocess and hardening.improved:
        hardening = evolve(hardening, notes=[_PREPROCESSED, *hardening.notes])
    code, ranges = _beside(args.out)
    try:
        if hardening.code is not None:
            write_file(args.out, _saved(hardening.model, args.out))
            write_file(code, hardening.code)
            write_json(ranges, hardening.input_ranges)
        if args.json:
            write_json(args.json, hardening.to_dict())
        if args.html:
            write_file(args.html, hardening_page(hardening))
    finally:
        show(hardening, console())
    if hardening.after is None or not hardening.improved:
        print("No model was written.")
        return 1
    print(printable(f"Wrote {args.out}, with {code.name} to rebuild it and {ranges.name} for a service to enforce."))
    return audit.gate(args, hardening.after, args.out)


HARDEN = Command(
    help="Find a safer version of a model, and show that it is.", configure=_configure, run=_run, group="audit a model"
)
