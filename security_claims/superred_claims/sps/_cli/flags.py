"""The flags that name a user's tables, for every command that takes them."""

from __future__ import annotations

import csv
import os
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from superred import InputError
from superred.command import Once, names
from superred_claims._tables.archives import check_unpacked_size
from superred_claims.sps._request.split import ORIGINAL_SPLIT
from superred_claims.sps._request.url import SERVICE_ARGUMENTS, Url, as_url, flag_of
from superred_claims.sps._request.variants import MIMIC_LABEL

if TYPE_CHECKING:
    from superred_claims.sps._subjects.log.subject import Log
    from superred_claims.sps._subjects.table.subject import Subject

# The flags of `add_input_flags` and `add_elsewhere_flags`, by where they go. A command without them gets these.
_INPUTS: dict[str, Any] = {
    "split": None,
    "risk": None,
    "missing": [],
    "time": None,
    "horizon": None,
    "censored": None,
    "score": False,
}
_OF_A_LOG = ("at", "event_at", "lead", "date_order")
LOADING: dict[str, Any] = {
    "preprocess": [],
    "sandbox": False,
    "sandbox_read": [],
    **dict.fromkeys(("model_output", "python", "sandbox_memory", "timeout", *SERVICE_ARGUMENTS)),
}


def add_table_flags(add: Callable[..., object]) -> None:
    add("--train", action=Once, type=Path, metavar="F", help="the rows that the model was trained on")
    add("--test", action=Once, type=Path, metavar="F", help="held-out rows")
    add(
        "--sheet",
        action="append",
        default=[],
        metavar="NAME",
        help="the workbook's sheet that holds the table; or train=NAME and test=NAME, once for each",
    )
    add("--label", metavar="COL", help="the outcome column")
    add(
        "--positive",
        action="append",
        metavar="VALUE",
        help="the label of the event, unless the labels are 0 and 1 or the like; once for each, if there are several",
    )
    add("--drop", type=names, action="extend", default=[], metavar="A,B", help="columns that are not features")
    add("--trust-pickle", action="store_true", help="load a pickle or joblib file, which can run any code")


def add_input_flags(add: Callable[..., object]) -> None:
    """For the models, tables and outcomes that need more than `add_table_flags`."""
    add("--data", action=Once, type=Path, metavar="F", help="one table, in place of --train and --test")
    add("--split", metavar="COL", help="the column of --data that marks each row as train or test")
    add("--risk", metavar="COL", help="the risks that your own system gave; the audit stops if the model's differ")
    add("--missing", action="append", default=[], metavar="VALUE", help="what marks a blank, as -999 or None")
    add(
        "--levels", action="append", default=[], metavar="COL=A,B", help="a category's levels, in the order of training"
    )
    add(
        "--preprocess",
        type=Path,
        action="append",
        default=[],
        metavar="F",
        help="a saved scaler or encoder to put in front",
    )
    add(
        "--codes",
        type=names,
        action="extend",
        default=[],
        metavar="A,B",
        help="columns of an SPSS or Stata file that the model takes as codes, and not as their value labels",
    )
    add("--model-output", metavar="NAME", help="which of the model's several outputs to audit: a name, or 0, 1, ...")
    add("--time", metavar="COL", help="the time to the event, or to the end of follow-up")
    add("--horizon", type=float, metavar="N", help="audit the risk of the event by this time")
    add(
        "--censored",
        action="append",
        metavar="VALUE",
        help="the label that means censored (default: 0); others are competing events",
    )
    add("--score", action="store_true", help="the model gives points or a regression; --threshold is in those units")


def add_elsewhere_flags(add: Callable[..., object]) -> None:
    add(
        "--python",
        action=Once,
        metavar="PATH",
        help="load the model in this interpreter, with its own libraries and classes",
    )
    add("--sandbox", action="store_true", help="load it without your files or a network; a pickle then needs no trust")
    add(
        "--sandbox-read",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="a further file or folder that the model may read in the sandbox",
    )
    add("--sandbox-memory", type=float, metavar="GIB", help="the memory that the sandbox may take (default: 4)")
    add("--timeout", type=float, metavar="S", help="the seconds that one call may take (default: 300)")
    add(
        "--body",
        action=Once,
        metavar="JSON",
        help='a URL\'s request, or a file of it, with "{records}" or "{rows}" for the rows',
    )
    add("--reply", metavar="PATH", help="where the reply holds the risks, as in results.*.risk")
    add(
        "--header",
        dest="headers",
        action="append",
        metavar="'NAME: VALUE'",
        help="a header to send; ${NAME} in it is an environment variable",
    )
    add("--batch", type=int, metavar="N", help="the most rows in a request (default: 1000)")
    add("--per-minute", type=float, metavar="N", help="the most requests a minute (default: 600 off this machine)")
    add("--max-rows", type=int, metavar="N", help="the most rows to send in all (default: 1000000)")
    add("--retries", type=int, metavar="N", help="how often a failed request is sent again (default: 5)")
    add("--send-rows", action="store_true", default=None, help="agree to send patients' rows off this machine")


def add_log_flags(add: Callable[..., object]) -> None:
    add("--at", metavar="COL", help="each score's time; each --patient then counts once, at the highest score in time")
    add("--event-at", metavar="COL", help="the event's time; only scores before it are in time")
    add("--lead", metavar="D", help="how long before the event a score must come: 6h, 2d, or a number in --at's units")
    add("--date-order", type=str.lower, choices=("dmy", "mdy"), help="how to read a date such as 01/02/2024")


def is_log(args: Namespace) -> bool:
    """Whether the flags name logged risks, and no model."""
    return not (args.model or args.variant) and bool(args.risk or flags_given(args, *_OF_A_LOG))


def check_log_flags(args: Namespace) -> None:
    if not is_log(args):
        if given := flags_given(args, *_OF_A_LOG):
            raise InputError(f"{given[0]} is for a log of scores, which is audited without a MODEL")
        return
    of_a_model = ("train", "data", "split", "drop", "missing", "levels", "codes", "trust_pickle", *LOADING)
    if given := flags_given(args, *of_a_model, "epsilon", "threat", "exposure"):
        raise InputError(f"{given[0]} needs a MODEL; a log is audited from --test, --risk, --label and --threshold")
    if args.test is None:
        raise InputError("give the log with --test")
    if args.fail_under is not None:
        raise InputError("a log has no score for --fail-under to gate on; gate on the verdict: --require CONDITIONAL")


def log_from_flags(args: Namespace) -> Log:
    from superred_claims.sps._jobs.files import log_from_file

    names = (
        "risk",
        "label",
        "threshold",
        "positive",
        "score",
        "patient",
        "groups",
        "time",
        "horizon",
        "censored",
        *_OF_A_LOG,
    )
    inputs = {name: getattr(args, name) for name in names}
    return log_from_file(args.test, inputs | {"sheet": sheets_by_table(args.sheet, ["test"]).get("test")})


def model_source(text: str) -> Path | Url:
    return as_url(text) or Path(text)


def input_files(args: Namespace) -> list[Path | None]:
    """What the tables' and the inputs' flags name, which no output may replace."""
    body = Path(args.body) if args.body and os.path.isfile(args.body) else None
    return [args.train, args.test, args.data, body, *args.preprocess, *args.sandbox_read]


def _has_input_flags(args: Namespace) -> bool:
    """A command without them may have a --timeout, --retries or --sandbox of its own, which is not the model's."""
    return hasattr(args, "data")


def flags_given(args: Namespace, *flags: str) -> list[str]:
    return [
        flag_of(name)
        for name in flags
        if getattr(args, name, None) not in (None, []) and getattr(args, name) is not False
    ]


def check_table_flags(args: Namespace, source: Any, model_flag: str) -> None:
    """`source` is a model's file, a mimic_ variant's name, or `None` if only WDBC variants are asked for."""
    own_model = flags_given(args, "data", "levels", "codes", *_INPUTS, *LOADING) if _has_input_flags(args) else []
    if source is None:
        if (
            given := flags_given(args, "train", "test", "sheet", "label", "positive", "drop", "patient", "groups")
            + own_model
        ):
            raise InputError(
                f"{given[0]} needs {model_flag} or a mimic_ variant; the WDBC variants have their own data"
            )
        return
    if isinstance(source, str) and own_model:
        raise InputError(f"{own_model[0]} needs {model_flag}, and not a variant")
    needed = ["train", "test"] if isinstance(source, str) else ["train", "test", "label"]
    if _has_input_flags(args) and not isinstance(source, str):
        needed = ["label"] if args.data else ["test", "label"]
    if lacking := [f"--{name}" for name in needed if getattr(args, name) is None]:
        why = f". {ORIGINAL_SPLIT}" if args.train and lacking == ["--test"] else ""
        raise InputError(f"to audit {source}, also give {' and '.join(lacking)}{why}")
    for path in (source, args.train, args.test, getattr(args, "data", None)):
        if isinstance(path, Path):
            check_unpacked_size(path)


def subject_from_flags(args: Namespace, source: Any, threshold: float | None = None) -> Subject:
    from superred_claims.sps._jobs.files import subject_from_files

    def values(defaults: dict[str, Any]) -> dict[str, Any]:
        return {name: getattr(args, name, default) for name, default in defaults.items()}

    inputs = values({**_INPUTS, "patient": None, "groups": None, "drop": []}) | {
        "label": args.label or MIMIC_LABEL,
        "threshold": threshold,
        **positive_and_levels(args),
    }
    tables = {role: path for role, path in values(dict.fromkeys(("train", "test", "data"))).items() if path}
    loading = values(LOADING) if _has_input_flags(args) else LOADING
    loading = loading | values({"trust_pickle": False})
    sheets = sheets_by_table(getattr(args, "sheet", ()), tables)
    return subject_from_files(source, tables, inputs, loading, sheets, getattr(args, "codes", ()))


def positive_and_levels(args: Namespace) -> dict[str, Any]:
    """--positive and --levels, as the arguments of those names."""
    return {
        "positive": args.positive[0] if len(args.positive or ()) == 1 else args.positive,
        "levels": dict(map(_levels, getattr(args, "levels", ()))),
    }


def sheets_by_table(given: Sequence[str], roles: Collection[str]) -> dict[str, str]:
    """Each table's sheet, from `--sheet NAME` for all of them or `--sheet test=NAME` for one."""
    sheets: dict[str, str] = {}
    for each in given:
        role, equals, name = each.partition("=")
        named = {role: name} if equals and role in roles else dict.fromkeys(roles, each)
        if named.keys() & sheets.keys():
            raise InputError("--sheet names two sheets for one table; write --sheet train=NAME --sheet test=NAME")
        sheets |= named
    return sheets


def _levels(assignment: str) -> tuple[str, list[str]]:
    column, _, listed = assignment.partition("=")
    [levels] = list(csv.reader([listed], skipinitialspace=True))
    if not levels or len(set(levels)) < len(levels):
        raise InputError(
            f"--levels takes a column and each of its levels once, as in ward=medical,icu; got {assignment!r}"
        )
    return column.strip(), levels
