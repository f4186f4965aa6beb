"""Load a saved model by its content, and unpickle nothing without the user's word."""

import bz2
import gzip
import io
import json
import lzma
import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from joblib.compressor import BinaryZlibFile

from superred import InputError
from superred.errors import describe
from superred.files import AnyPath, decode, expand, read_bytes
from superred_claims._archives import open_archive

# The compressors that joblib offers, by their first bytes.
DECOMPRESS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"x[\x01\x5e\x9c\xda]": BinaryZlibFile,
    rb"BZh\d": bz2.open,
    rb"\xfd7zXZ|\x5d\x00\x00": lzma.open,
}
# Protocols 2 to 5; LZ4, which joblib opens itself; protocols 0 and 1, which have no mark but soon name a class.
PICKLE = re.compile(rb"\x80[\x02-\x05]|\x04\x22\x4d\x18|(?s:.{0,64}?)c[\w.]+\n[\w.]+\n[pq]")
# A byte-order mark, JSON, or LightGBM's first line.
TEXT = re.compile(rb"\xff\xfe|\xfe\xff|\xef\xbb\xbf|\s*[{[]|tree\r?\n")
# XGBoost forgets the version that saved a model, so it is read from the bytes: UBJ, then JSON.
UBJ_VERSION = re.compile(rb"\x07version\[#L\0{7}\x03i(.)i(.)i(.)\}", re.DOTALL)
JSON_VERSION = re.compile(rb'"version":\s*\[\s*(\d+),\s*(\d+),\s*(\d+)\s*\]')

# What ordinary classifiers need beyond the types that skops trusts. None imports, evaluates or opens anything.
SAFE_TYPES = frozenset(
    {
        "builtins.object",
        "functools.partial",
        "numpy.dtype",
        "numpy.number",
        "sklearn._loss.link.HalfLogitLink",
        "sklearn._loss.link.Interval",
        "sklearn._loss.link.LogitLink",
        "sklearn._loss.loss.ExponentialLoss",
        "sklearn._loss.loss.HalfBinomialLoss",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.calibration._TemperatureScaling",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.feature_selection._univariate_selection.f_classif",
        "sklearn.metrics._ranking.roc_auc_score",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.metrics._scorer._Scorer",
        "sklearn.model_selection._split.KFold",
        "sklearn.model_selection._split.StratifiedKFold",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils.validation.check_array",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
        "xgboost.sklearn.XGBRFClassifier",
    }
)
FORMATS = "give a file from XGBoost's or LightGBM's save_model(), or a skops, ONNX, pickle or joblib file"


def load_model(path: AnyPath, *, trust_pickle: bool = False) -> object:
    """The object saved in an XGBoost or LightGBM (as a `Booster`), skops, ONNX, pickle or joblib file.

    `trust_pickle` allows files that can run code: pickles, and skops files with types outside `SAFE_TYPES`.
    Warns once if other library versions saved the model. Any fault in the file raises `InputError`.
    """
    path, data = Path(path).expanduser(), b""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            data = _content(path)
            model = _load(data, trust_pickle)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except Exception as error:
            # Unpickling runs the file's code, so it can raise anything.
            raise InputError(f"{path}: {_explain(error, _mismatch(data, caught))}") from error

    others = {str(warning.message): warning.category for warning in caught if not _saved_by(warning)}
    if mismatch := _mismatch(data, caught):
        others = {message: kind for message, kind in others.items() if "version of XGBoost" not in message}
        others[f"{path}: {mismatch}; predictions may differ, so audit with the versions that saved it"] = UserWarning
    for message, kind in others.items():
        warnings.warn(message, kind, stacklevel=2)
    return model


def _content(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"this is a folder; {FORMATS}")
    data = read_bytes(path)
    if not data:
        raise InputError("the file is empty; save the model again")
    for mark, decompressor in DECOMPRESS.items():
        if re.match(mark, data):
            data = expand(decompressor(io.BytesIO(data)))
            break
    if data.startswith(b"PK\x03\x04"):
        open_archive(data).close()
    elif TEXT.match(data) and not data.startswith(b"{L\0"):
        data = decode(data).encode()
    return data


def _load(data: bytes, trust_pickle: bool) -> object:
    if data.startswith(b"PK\x03\x04"):
        return _skops(data, trust_pickle)
    if data.startswith(b"{L\0"):
        # XGBoost reads past the end of a truncated UBJ file. The version is its last entry.
        if not UBJ_VERSION.search(data[-64:]):
            raise InputError("this UBJ file is cut short or is not an XGBoost model; copy or save the model again")
        return _booster(data)
    if re.match(rb"\s*[{[]", data):
        document = json.loads(data)
        learner = document.get("learner") if isinstance(document, dict) else None
        # The output of save_config() has a learner too, but no attributes and no trees.
        if not isinstance(learner, dict) or "attributes" not in learner:
            raise InputError("this JSON is not an XGBoost model; write it with save_model(), not as a dump or config")
        return _booster(data[data.index(b"{") :])
    if data.startswith(b"binf"):
        raise InputError("this is XGBoost's old binary format; save it as .json with the version that trained it")
    if re.match(rb"tree\r?\nversion=", data):
        import lightgbm

        return lightgbm.Booster(model_str=data.decode().replace("\r\n", "\n"))
    # An ONNX file opens with its format version, and then the next of its numbered fields.
    if re.match(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]", data):
        from superred_claims.sps._onnx import OnnxModel

        return OnnxModel(data)
    if not PICKLE.match(data):
        raise InputError(f"this is not a model file; {FORMATS}")
    if not trust_pickle:
        raise InputError(
            "this is a pickle or joblib file, and loading one can run any code; "
            "pass --trust-pickle if you trust its source, or save the model with skops or as XGBoost JSON"
        )
    import joblib

    return joblib.load(io.BytesIO(data))


def _booster(data: bytes) -> object:
    import xgboost

    return xgboost.Booster(model_file=bytearray(data))


def _skops(data: bytes, trust_pickle: bool) -> object:
    if "schema.json" not in zipfile.ZipFile(io.BytesIO(data)).namelist():
        raise InputError(f"this zip archive is not a skops file; unpack it, or {FORMATS}")
    import skops.io

    types = skops.io.get_untrusted_types(data=data)
    if (unknown := [name for name in types if name not in SAFE_TYPES]) and not trust_pickle:
        raise InputError(
            f"this skops file needs the types {unknown}, which could run code; "
            "pass --trust-pickle if you trust its source"
        )
    return skops.io.loads(data, trusted=types)


def _saved_by(warning: warnings.WarningMessage) -> tuple[str, str] | None:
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


def _mismatch(data: bytes, caught: list[warnings.WarningMessage]) -> str:
    """A clause that names each library whose saved and installed versions differ; empty if none does."""
    versions = {("scikit-learn", *pair) for pair in map(_saved_by, caught) if pair}
    if saved := _xgboost_versions(data):
        import xgboost

        installed = ".".join(re.findall(r"\d+", xgboost.__version__)[:3])
        versions |= {("XGBoost", version, installed) for version in saved - {installed}}
    clauses = [f"{library} {old} ({new} is installed)" for library, old, new in sorted(versions)]
    return f"the model was saved with {' and '.join(clauses)}" if clauses else ""


def _explain(error: Exception, mismatch: str) -> str:
    # XGBoost appends a native stack trace.
    cause = describe(error, 200).split(" Stack trace:")[0]
    if isinstance(error, RecursionError):
        return "it is nested too deeply to be read"
    if isinstance(error, MemoryError):
        return "there is not enough memory to load it"
    if isinstance(error, ImportError | AttributeError):
        fix = "install the packages and versions that saved it, and make any custom class importable from a module"
        return f"needs code that is not here ({cause}); {mismatch + ', so ' if mismatch else ''}{fix}"
    if mismatch:
        return f"cannot be loaded ({cause}); {mismatch}, so install what saved it, or save it again"
    return f"cannot be loaded ({cause}); if it is damaged or cut short, copy or save the model again"
