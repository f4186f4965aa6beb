"""`superred harden`."""

from __future__ import annotations

import io
import json
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any, cast

from attrs import evolve

from superred import Command, InputError
from superred.command import printable, write_json
from superred.files import write_file
from superred.progress import Progress
from superred.sealed import check_replaceable, write_sealed
from superred_claims.sps._cli import audit
from superred_claims.sps._cli.flags import add_options, options_in
from superred_claims.sps._cli.loading import load_libraries
from superred_claims.sps._jobs.watched import command_status
from superred_claims.sps._request.files import check_sizes
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import OPTIONS, Request
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.url import Url

_FORMATS = (".skops", ".joblib", ".pkl")
_NOT_FOR_HARDEN = [
    name
    for name, option in OPTIONS.items()
    if option.applies & For.AUDIT
    and name != "timeout"
    and (
        option.part in ("timing", "arrays", "hosting", "service")
        or name in ("exposure", "profile", "score", "only", "features", "independent")
    )
]
_PREPROCESSED = (
    "The better model does its own preprocessing. Give it the raw columns, and audit it without --preprocess: "
    "columns that are prepared twice give wrong risks."
)


def _configure(parser: ArgumentParser) -> None:
    parser.usage = "superred harden MODEL --train F --test F --label COL --out F [options]"
    parser.epilog = (
        "Exit status: 0 a better model was written, 1 none was found or it misses the gate, "
        "2 bad input or an audit that could not be completed."
    )
    add_options(parser, For.AUDIT, unlisted=_NOT_FOR_HARDEN)
    add = parser.add_argument
    add("--out", type=Path, metavar="F", required=True, help=f"the better model, as {', '.join(_FORMATS)}")
    add("--same-family", action="store_true", help="do not try a logistic regression in the model's place")
    add("--max-auroc-loss", type=float, default=0.01, metavar="X", help="default: %(default)s")
    add("--max-net-benefit-loss", type=float, default=0.005, metavar="X", help="default: %(default)s")


def _request(args: Namespace) -> Request:
    options = options_in(args)
    request = Request.of(options)
    if request.source.model is None and request.source.variant is None:
        raise InputError("give the MODEL to harden")
    if request.subject == For.NETWORK:
        raise InputError("only a model of a table can be hardened")
    if request.hosting.python or request.hosting.sandbox or isinstance(request.source.model, Url):
        raise InputError(
            "a model that runs elsewhere cannot be hardened: each remedy is built and saved with this environment's "
            "scikit-learn, around the model or a refit of it. Train it here, or act on the findings of `superred audit`"
        )
    for name in ("exposure", "profile", "only"):
        if name in request.given:
            raise InputError(f"--{name} belongs to `superred audit`")
    if args.out.suffix.lower() not in _FORMATS:
        raise InputError(f"--out must end in {' or '.join(_FORMATS)}; got {args.out}")
    for flag, loss in (("auroc", args.max_auroc_loss), ("net-benefit", args.max_net_benefit_loss)):
        if not 0 <= loss <= 1:
            raise InputError(f"--max-{flag}-loss must be from 0 to 1; got {loss}")
    return checked_request(options)


def _saved(model: Any, path: Path) -> bytes:
    if path.suffix.lower() == ".skops":
        import skops.io

        return bytes(skops.io.dumps(model))
    import joblib

    joblib.dump(model, content := io.BytesIO())
    return content.getvalue()


def _run(args: Namespace) -> int:
    return command_status(_request(args), partial(_hardened, args))


def _hardened(args: Namespace, request: Request) -> int:
    check_sizes(request)
    load_libraries()
    from superred_claims import sps
    from superred_claims.sps._jobs.harden.report import hardening_page
    from superred_claims.sps._jobs.requested import guarded_subject
    from superred_claims.sps._jobs.settings import profile_for

    outputs = request.outputs
    code, ranges = args.out.with_suffix(".rebuild.py"), args.out.with_suffix(".ranges.json")
    losses = sps.Losses(auroc=args.max_auroc_loss, net_benefit=args.max_net_benefit_loss)
    with Progress() as progress:
        progress.step(audit.reading(request))
        subject = cast(sps.Subject, guarded_subject(request, [args.out, code, ranges]))
        check_replaceable(code, [ranges])
        profile = cast(sps.StrictProfile, profile_for(request, subject))
        options: dict[str, Any] = {"say": progress.step, "plugins": [progress], "store": outputs.store}
        hardening = sps.harden(subject, profile, same_family=args.same_family, losses=losses, **options)
    if request.source.preprocess and hardening.improved:
        hardening = evolve(hardening, notes=[_PREPROCESSED, *hardening.notes])
    try:
        if hardening.code is not None:
            write_file(args.out, _saved(hardening.model, args.out))
            limits = json.dumps(hardening.input_ranges, indent=2, allow_nan=False) + "\n"
            write_sealed(code, hardening.code, {ranges: limits})
        if outputs.json:
            write_json(outputs.json, hardening.to_dict())
        if outputs.html:
            write_file(outputs.html, hardening_page(hardening).html())
    finally:
        hardening_page(hardening).show()
    if hardening.after is None or not hardening.improved:
        print("No model was written.")
        return 1
    print(printable(f"Wrote {args.out}, with {code.name} to rebuild it and {ranges.name} for a service to enforce."))
    return audit.exit_status(audit.gate_of(request), hardening.after, args.out)


HARDEN = Command(
    help="Find a safer version of a model, and show that it is.", configure=_configure, run=_run, group="audit a model"
)
