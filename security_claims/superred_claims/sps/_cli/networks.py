"""The flags of a network on images or waveforms."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from superred import InputError
from superred.command import Once
from superred_claims.sps._cli.flags import flags_given, sheets_by_table

if TYPE_CHECKING:
    from superred_claims.sps._subjects.network.subject import Network

_OWN = ("inputs", "load", "range", "unit", "rate", "device", "show_images")
_SHARED = ("train", "test", "data", "split", "label", "threshold", "patient", "groups", "risk", "trust_pickle")
_HOSTED = ("python", "sandbox", "sandbox_read", "sandbox_memory", "timeout")
_OF_TABLES = (
    "drop",
    "missing",
    "levels",
    "codes",
    "preprocess",
    "time",
    "horizon",
    "censored",
    "score",
    "model_output",
)


def add_network_flags(add: Callable[..., object]) -> None:
    add("--kind", type=str.lower, choices=("table", "image", "waveform"), default="table", help="default: %(default)s")
    add("--inputs", metavar="COL", help="the column of PNG, JPEG or .npy files, relative to the table")
    add(
        "--load", action=Once, metavar="MODULE:FUNCTION", help="your own function from a path to an array, as for DICOM"
    )
    add("--range", type=_range, metavar="LOW,HIGH", help="the values that the model takes (default for images: 0,1)")
    add("--unit", metavar="UNIT", help="a waveform's unit: V, mV or uV")
    add("--rate", type=float, metavar="HZ", help="a waveform's samples a second")
    add("--device", metavar="NAME", help="where a PyTorch module runs: cpu, auto or cuda (GPUs are untried)")
    add("--show-images", action="store_true", help="let the page show patients' images or waveforms")


def _range(text: str) -> tuple[float, float]:
    low, high = map(float, text.split(","))
    return low, high


def is_network(args: Namespace) -> bool:
    return bool(args.kind != "table")


def check_network_flags(args: Namespace) -> None:
    if not is_network(args):
        if given := flags_given(args, *_OWN):
            raise InputError(f"{given[0]} needs --kind image or --kind waveform")
        return
    if args.model is None:
        raise InputError(f"give the MODEL that takes the {args.kind}s")
    if given := flags_given(args, *_OF_TABLES, "exposure") + ["--profile"] * (args.profile != "strict"):
        raise InputError(f"{given[0]} is for a model of a table, and not for --kind {args.kind}")
    if len(args.positive or ()) > 1:
        raise InputError("a network's audit takes one --positive; join the classes in the table and in the model")
    if args.fail_under is not None:
        raise InputError(
            "a network has no score for --fail-under to gate on; gate on the verdict: --require CONDITIONAL"
        )


def network_from_flags(args: Namespace) -> Network:
    from superred_claims.sps._jobs.files import network_from_files

    inputs = {name: getattr(args, name) for name in (*_OWN, *_SHARED, *_HOSTED, "kind")}
    sheets = set(sheets_by_table(args.sheet, [role for role in ("train", "test", "data") if inputs[role]]).values())
    if len(sheets) > 1:
        raise InputError("a network's tables take one --sheet")
    return network_from_files(
        args.model, inputs | {"positive": (args.positive or [None])[0], "sheet": next(iter(sheets), None)}
    )
