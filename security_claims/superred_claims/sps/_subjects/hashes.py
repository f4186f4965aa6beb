"""Hashes of what was audited."""

from __future__ import annotations

import hashlib
from pathlib import Path

import numpy as np

from superred.typing import Array


def digest(*arrays: Array) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def file_digest(*paths: Path) -> str:
    """Of the files' contents, one after another."""
    hashed = hashlib.sha256()
    for path in paths:
        with path.expanduser().open("rb") as file:
            hashlib.file_digest(file, lambda: hashed)
    return hashed.hexdigest()
