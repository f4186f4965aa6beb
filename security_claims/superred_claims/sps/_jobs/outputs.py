"""The files that a request writes. None may replace a file that it reads."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from superred import InputError
from superred.files import check_outputs
from superred_claims.sps._request.files import named_and_implied_files, named_files
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.network.sources import listed_files
from superred_claims.sps._subjects.table.subject import Subject


def guard_outputs(request: Request, others: Sequence[Path] = (), subject: object = None) -> None:
    """Refuse the request's outputs, or these `others`, if one cannot be written or would replace an input.

    Call it again with the `subject`: only a loaded model says which further files it came from.
    """
    outputs = [*request.outputs.paths, *others]
    check_outputs(outputs, files_read(request, outputs, subject))


def files_read(request: Request, outputs: Sequence[Path], subject: object = None) -> list[Path]:
    """As far as these `outputs` could replace them: if none exists yet, no table or model is opened."""
    would_replace = any(os.path.exists(path.expanduser()) for path in outputs)
    files = named_and_implied_files(request) if would_replace else named_files(request)
    if isinstance(subject, Subject):
        files += [path.absolute() for path in subject.classifier.adapted.files]
    if would_replace and request.subject == For.NETWORK:
        with suppress(InputError):  # the audit meets the same fault, and writes nothing
            files += listed_files(request)
    return files
