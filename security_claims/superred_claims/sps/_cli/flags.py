"""The flags that name a user's tables, for every command that takes them."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from superred import InputError
from superred.command import names
from superred_claims._archives import check_unpacked_size
from superred_claims.sps._paper.names import MIMIC_LABEL

if TYPE_CHECKING:
    from superred_claims.sps._inputs.subject import Subject


def add_table_flags(add: Callable[..., object]) -> None:
    add("--train", type=Path, metavar="F", help="the rows that the model was trained on")
    add("--test", type=Path, metavar="F", help="held-out rows")
    add("--label", metavar="COL", help="the outcome column")
    add("--positive", metavar="VALUE", help="the label of the event, unless the labels are 0 and 1 or the like")
    add("--drop", type=names, action="extend", default=[], metavar="A,B", help="columns that are not features")
    add("--trust-pickle", action="store_true", help="load a pickle or joblib file, which can run any code")


def check_table_flags(args: Namespace, source: Path | str | None, model_flag: str) -> None:
    """`source` is a model's file, a mimic_ variant's name, or `None` if only WDBC variants are asked for."""
    if source is not None:
        needed = ("train", "test", "label") if isinstance(source, Path) else ("train", "test")
        if lacking := [f"--{name}" for name in needed if getattr(args, name) is None]:
            raise InputError(f"to audit {source}, also give {' and '.join(lacking)}")
        for path in (source, args.train, args.test):
            if isinstance(path, Path):
                check_unpacked_size(path)
    elif given := [
        name
        for name in ("train", "test", "label", "positive", "drop", "patient", "groups")
        if getattr(args, name, None)
    ]:
        raise InputError(f"--{given[0]} needs {model_flag} or a mimic_ variant; the WDBC variants have their own data")


def subject_from_flags(args: Namespace, source: Path | str, threshold: float | None = None) -> Subject:
    from superred_claims.sps._inputs.files import subject_from_files

    return subject_from_files(
        source,
        args.train,
        args.test,
        label=args.label or MIMIC_LABEL,
        positive=args.positive,
        drop=args.drop,
        trust_pickle=args.trust_pickle,
        threshold=threshold,
        patient=getattr(args, "patient", None),
        groups=getattr(args, "groups", None),
    )
