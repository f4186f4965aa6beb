"""The library versions that saved a model. A pickle or a skops file can hold several libraries' models."""

from __future__ import annotations

import io
import re
import warnings
import zipfile

import sklearn

# XGBoost forgets the version that saved a model, so it is read from the bytes: UBJ, then JSON.
UBJ_VERSION = re.compile(rb"\x07version\[#L\0{7}\x03i(.)i(.)i(.)\}", re.DOTALL)
JSON_VERSION = re.compile(rb'"version":\s*\[\s*(\d+),\s*(\d+),\s*(\d+)\s*\]')
# A pickle that fails to load gives no warning, so scikit-learn's version is read from the bytes too.
PICKLED_VERSION = re.compile(rb"_sklearn_version.{1,16}?(\d\.\d+(?:\.\d+)?(?:\.post\d)?)", re.DOTALL)


def sklearn_versions(warning: warnings.WarningMessage) -> tuple[str, str] | None:
    """The saved and installed versions, if this is scikit-learn's warning about them."""
    facts = vars(warning.message)
    if "original_sklearn_version" not in facts:
        return None
    return facts["original_sklearn_version"], facts["current_sklearn_version"]


def _xgboost_versions(data: bytes) -> set[str]:
    if data.startswith(b"PK\x03\x04"):
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                data = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".bin"))
        except Exception:
            # A damaged archive has already failed to load, and that error is the one to report.
            return set()
    if b"learner_model_param" not in data:
        return set()
    ubj = {".".join(str(ord(part)) for part in parts) for parts in UBJ_VERSION.findall(data)}
    return ubj | {b".".join(parts).decode() for parts in JSON_VERSION.findall(data)}


def mismatch(data: bytes, caught: list[warnings.WarningMessage]) -> str:
    """A clause that names each library whose saved and installed versions differ; empty if none does."""
    versions = {("scikit-learn", *pair) for pair in map(sklearn_versions, caught) if pair}
    if not versions and (pickled := PICKLED_VERSION.search(data)) and pickled[1].decode() not in sklearn.__version__:
        versions = {("scikit-learn", pickled[1].decode(), sklearn.__version__)}
    if saved := _xgboost_versions(data):
        import xgboost

        installed = ".".join(re.findall(r"\d+", xgboost.__version__)[:3])
        versions |= {("XGBoost", version, installed) for version in saved - {installed}}
    clauses = [f"{library} {old} ({new} is installed)" for library, old, new in sorted(versions)]
    return f"the model was saved with {' and '.join(clauses)}" if clauses else ""
