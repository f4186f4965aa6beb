"""Read a saved model once, and offer its content to each adapter."""

import bz2
import gzip
import io
import lzma
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from joblib.compressor import BinaryZlibFile

from superred import InputError
from superred.errors import describe
from superred.files import AnyPath, decode, expand, open_archive, read_bytes
from superred_targets.classifier._own_code import Unavailable, own_code
from superred_targets.classifier.adapters._imported import imported, is_reference
from superred_targets.classifier.adapters._interface import ModelFile
from superred_targets.classifier.adapters._lookup import adapters
from superred_targets.classifier.adapters._versions import mismatch, sklearn_versions

# The compressors that joblib offers, by their first bytes.
DECOMPRESS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"x[\x01\x5e\x9c\xda]": BinaryZlibFile,
    rb"BZh\d": bz2.open,
    rb"\xfd7zXZ|\x5d\x00\x00": lzma.open,
}
ZIP = b"PK\x03\x04"
# A byte-order mark, JSON, or LightGBM's first line.
TEXT = re.compile(rb"\xff\xfe|\xfe\xff|\xef\xbb\xbf|\s*[{[]|tree\r?\n")
_HEAD = 4096
_FUNCTION = "give a function of your own that runs it, as module:function; or serve it, and give its URL"
_REGRESSION = "write a regression's coefficients as an equation (docs/reference/inputs.md)"
_AS_ONNX = "which superred does not read; export it to ONNX"
# Each format by its first bytes, or by an entry of its archive or folder.
_FOREIGN = (
    (
        rb"\s*<.*<(\w+:)?PMML\b|\s*<(\w+:)?PMML\b",
        "",
        f"a PMML file, which superred does not read; {_REGRESSION}; or {_FUNCTION}",
    ),
    (
        rb"(RD[XAB][23]\n)?(X\n\0\0\0[\2\3]|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n)",
        "",
        f"R's .rds or .RData file, which only R can run; {_REGRESSION}; or save a booster in its library's own format, "
        "as xgb.save() does; or serve the model from R, and give its URL",
    ),
    (b"", "model.weights.h5", f"a Keras model, {_AS_ONNX}; or {_FUNCTION}"),
    (rb"\x89HDF\r\n", "", f"an HDF5 file, such as a Keras model's .h5, {_AS_ONNX}; or {_FUNCTION}"),
    (rb"....TFL3", "saved_model.pb", f"a TensorFlow or Keras model, {_AS_ONNX}; or {_FUNCTION}"),
    (
        rb'.{4}\0{4}\{\s*".*"(data_offsets|__metadata__)"',
        "",
        "a safetensors file, which holds only weights; load them into your module in a Python file, and give that as "
        "module:name",
    ),
    (b"", "model.ini", f"H2O's MOJO, which superred does not read; {_FUNCTION}"),
)
_OWN_PYTHON = "name the environment that saved it with --python"


def load_model(path: AnyPath, *, trust_pickle: bool = False) -> object:
    """Load a model as the command does. It warns once if other library versions saved it.

    Args:
        path: A file or folder that an adapter knows, or an object's name as `module:name`.
        trust_pickle: Whether to load files that can run code: pickles, and skops files with types that are not known to
            be safe.

    Returns:
        The model.

    Raises:
        InputError: For any fault in the file.
    """
    path, data = Path(path).expanduser(), b""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if is_reference(path):
                with own_code():
                    model = imported(path)
            else:
                data = _content(path)
                with own_code():
                    model = _load(ModelFile(path=path, content=data, trust_pickle=trust_pickle))
        except (InputError, Unavailable) as error:
            raise InputError(f"{path}: {error}") from None
        except Exception as error:
            # Unpickling runs the file's code, so it can raise anything.
            raise InputError(f"{path}: {_explain(error, mismatch(data, caught))}") from error

    others = {str(warning.message): warning.category for warning in caught if not sklearn_versions(warning)}
    clause = mismatch(data, caught)
    if clause:
        others = {message: kind for message, kind in others.items() if "version of XGBoost" not in message}
        others[f"{path}: {clause}; predictions may differ, so {_OWN_PYTHON}"] = UserWarning
    for message, kind in others.items():
        warnings.warn(message, kind, stacklevel=2)
    return model


def _content(path: Path) -> bytes:
    if path.is_dir():
        return b""
    data = read_bytes(path)
    if not data:
        raise InputError("the file is empty; save the model again")
    for mark, decompressor in DECOMPRESS.items():
        if re.match(mark, data):
            data = expand(decompressor(io.BytesIO(data)))
            break
    if data.startswith(ZIP):
        open_archive(data).close()
    elif TEXT.match(data) and not data.startswith(b"{L\0"):
        data = decode(data).encode()
    return data


def _load(file: ModelFile) -> object:
    for adapter in adapters().values():
        if (model := adapter.load(file)) is not None:
            return model
    if advice := foreign(file.path, file.content):
        raise InputError(advice)
    advice = "give a file from " + ", or ".join(adapter.formats for adapter in adapters().values() if adapter.formats)
    if file.path.is_dir():
        raise InputError(f"this is a folder; {advice}")
    if file.content.startswith(ZIP):
        raise InputError(f"this zip archive is not a skops file; unpack it, or {advice}")
    raise InputError(f"this is not a model file; {advice}")


def foreign(path: Path, content: bytes) -> str | None:
    """What the file is and what to do instead, if it is a model in a format that no built-in adapter reads."""
    inside = {each.name for each in path.iterdir()} if path.is_dir() else set()
    if content.startswith(ZIP):
        with open_archive(content) as archive:
            inside = set(archive.namelist())
    for mark, entry, advice in _FOREIGN:
        if (mark and re.match(mark, content[:_HEAD], re.DOTALL)) or entry in inside:
            return f"this is {advice}"
    return None


def _explain(error: Exception, versions: str) -> str:
    # XGBoost appends a native stack trace.
    cause = describe(error, 200).split(" Stack trace:")[0]
    if isinstance(error, RecursionError):
        return "it is nested too deeply to be read"
    if isinstance(error, MemoryError):
        return "there is not enough memory to load it"
    if isinstance(error, ImportError | AttributeError):
        fix = f"make any custom class importable from a module, or {_OWN_PYTHON}"
        return f"needs code that is not here ({cause}); {versions + '; ' if versions else ''}{fix}"
    if versions:
        return f"cannot be loaded ({cause}); {versions}, so {_OWN_PYTHON}, or save it again"
    return f"cannot be loaded ({cause}); if it is damaged or cut short, copy or save the model again"
