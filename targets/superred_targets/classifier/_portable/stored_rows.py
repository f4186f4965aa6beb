"""A search for patients' rows in the arrays that a model holds."""

import inspect
from functools import partial
from numbers import Real
from typing import Any, Callable, Dict, Iterator, List, Mapping, NamedTuple, Tuple, Union

import numpy as np

from .kinds import attribute, column_parts, dense, is_a, is_chain, is_sparse
from .reading import names_of, width

_FEWEST_STORED, _FEWEST_COLUMNS = 5, 2
_TELLING_VALUES = 20  # a column with this many values can be recognised by them
_TELLING_WIDTH = 5  # rows this wide are not found in bytes by chance
_DEEPEST = 12
_NATIVE = ("pybind11_object", "SwigPyObject")  # as onnxruntime, TorchScript and faiss keep what they know
_READABLE = ("sklearn", "xgboost", "lightgbm", "catboost", "superred_targets.classifier.adapters._equation")


class Found(NamedTuple):
    """Which rows are `held` (n,), the most columns on which any matched, and whether they could be `followed`
    through each step of the model, with no part closed to the search.
    """

    held: Any
    width: int
    followed: bool


def finder(model: Any) -> Union[Callable[[Any, Any], Found], str]:
    """The search of `model`, given a table and the same rows as floats (n, d); or why it cannot be searched."""
    return partial(_search, model) if _models_in(model) else "the model is a function, so its file cannot be searched"


def parts_of(model: Any) -> List[Any]:
    """Every object that `model` holds, at any depth; none, if it is a function that uses no model."""
    seen: Dict[int, Any] = {}
    for each in _models_in(model):
        list(_arrays(each, None, seen, _DEEPEST))
    return list(seen.values())


def _models_in(model: Any) -> List[Any]:
    """The model itself or, of a function, the models that it uses. A table that it uses is no part of a model file."""
    if inspect.ismethod(model):
        return [model.__self__]
    if isinstance(model, partial):
        used = [model.func, *model.args, *model.keywords.values()]
    elif inspect.isfunction(model):
        names = inspect.getclosurevars(model)
        used = [*names.nonlocals.values(), *names.globals.values(), *(model.__defaults__ or ())]
    else:
        return [model]
    used = [each.__self__ if inspect.ismethod(each) else each for each in used]
    return [each for each in used if _is_model(each)]


def _is_model(part: Any) -> bool:
    is_network = is_a(part, "InferenceSession", library="onnxruntime") or is_a(part, "Module", library="torch")
    return is_network or hasattr(part, "predict") or hasattr(part, "predict_proba") or bool(width(part))


def _search(model: Any, table: Any, rows: Any) -> Found:
    held, widest, followed = np.zeros(len(rows), bool), 0, True
    seen: Dict[int, Any] = {}
    has_arrays = False
    for each in _models_in(model):
        for stored, reaching in _arrays(each, table, seen, _DEEPEST):
            has_arrays = True
            followed &= reaching is not None
            for matched, columns in _matches(stored, reaching, rows):
                held |= matched
                widest = max(widest, columns if matched.any() else 0)
    parts = list(seen.values())
    is_open = has_arrays or any(type(part).__module__.startswith(_READABLE) for part in parts)
    return Found(held, widest, followed and is_open and not any(map(_is_native, parts)))


def _is_native(part: Any) -> bool:
    return any(kind.__name__ in _NATIVE for kind in type(part).__mro__)


def _is_graph(part: Any) -> bool:
    """Whether it is an ONNX file, which searches itself."""
    return is_a(part, "OnnxModel", library="superred_targets")


def _is_frame(part: Any) -> bool:
    return is_a(part, "DataFrame", library="pandas")


def _arrays(part: Any, table: Any, seen: Dict[int, Any], depth: int) -> Iterator[Tuple[Any, Any]]:
    """Each array that `part` holds, with the rows as they reach the estimator that holds it."""
    if id(part) in seen or not depth or inspect.isroutine(part) or inspect.ismodule(part) or isinstance(part, type):
        return
    seen[id(part)] = part  # held, so that its id is not used again
    if is_a(part, "Tensor", library="torch"):
        part = part.detach().cpu().double().to_dense().numpy()
    is_numbers = isinstance(part, np.ndarray) and part.dtype != object
    if is_numbers or isinstance(part, bytes) or _is_frame(part) or is_sparse(part) or _is_graph(part):
        yield part, table
        return
    for child, reaching in _children(part, table):
        yield from _arrays(child, reaching, seen, depth - 1)


def _column_steps(transformer: Any, table: Any) -> Iterator[Tuple[Any, Any]]:
    """Each step of a ColumnTransformer, with the columns that it gets."""
    names = names_of(transformer)
    keys: List[Any] = names or list(range(width(transformer) or table.shape[1]))
    for step, chosen in column_parts(transformer, keys):
        if _is_frame(table) and names:
            yield step, table[[name for name in chosen if name in table]]
        else:
            yield step, np.asarray(dense(table))[:, [keys.index(key) for key in chosen]]


def _children(part: Any, table: Any) -> Iterator[Tuple[Any, Any]]:
    if is_chain(part):
        for _, step in part.steps:
            yield step, table
            if hasattr(step, "transform") and table is not None:  # "passthrough" and samplers change nothing
                table = _transformed(step, table)
    # A search or a calibrator also keeps the unfitted model that it was given.
    elif is_a(part, "ColumnTransformer") and hasattr(part, "transformers_") and hasattr(table, "shape"):
        yield from _column_steps(part, table)
    elif isinstance(part, (list, tuple, np.ndarray)):
        yield from ((child, table) for child in (part.flat if isinstance(part, np.ndarray) else part))
    else:
        yield from ((child, table) for child in _values(part))


def _values(part: Any) -> List[Any]:
    """Those of a mapping, or of an object's attributes."""
    if isinstance(part, Mapping):
        return list(part.values())
    slots = [name for kind in type(part).__mro__ for name in vars(kind).get("__slots__", ()) if name != "__weakref__"]
    return [*getattr(part, "__dict__", {}).values(), *(attribute(part, name) for name in slots)]


def _numbers(table: Any) -> Any:
    """The numeric columns that vary, in single precision, in which some models keep them. A blank is infinite."""
    if _is_frame(table):
        cells = np.asarray(table.infer_objects().select_dtypes(["number", "bool"], "timedelta").astype(float))
    else:
        cells = np.asarray(dense(table))
    if cells.dtype.kind not in "biuf":
        cells = cells[:, np.array([all(isinstance(cell, Real) for cell in column) for column in cells.T], bool)]
    with np.errstate(over="ignore"):
        cells = cells.astype(np.float32) + np.float32(0)
    cells[np.isnan(cells)] = np.inf
    return cells[:, (cells != cells[:1]).any(axis=0)]


def _transformed(step: Any, table: Any) -> Any:
    """`None` if the step does not take these rows, as when a function prepares them first."""
    names = names_of(step)
    try:
        if _is_frame(table) and names and set(names) <= set(table):
            table = table[names]
        return step.transform(table)
    except Exception:
        return None


def _matches(stored: Any, reaching: Any, rows: Any) -> Iterator[Tuple[Any, int]]:
    """The search of one part, for the rows `reaching` it or, if they could not be followed, for the plain `rows`."""
    if not _is_graph(stored):
        yield from _in_array(stored, rows if reaching is None else reaching)
    elif reaching is not None:
        yield from stored.match_stored_rows(reaching)


def _in_array(stored: Any, table: Any) -> Iterator[Tuple[Any, int]]:
    """Which rows of `table` are rows or columns of the array `stored`, as (n,), and on how many columns."""
    if isinstance(stored, bytes):  # such as a model that the user's own class keeps as it was saved
        rows = _numbers(table)
        if rows.shape[1] >= _TELLING_WIDTH:
            yield np.array([row.tobytes() in stored for row in rows]), rows.shape[1]
        return
    if len(stored.shape) != 2 or max(stored.shape) < _FEWEST_STORED or min(stored.shape) < _FEWEST_COLUMNS:
        return
    rows = _numbers(table)
    for side in (stored, stored.T):
        if len(range(side.shape[0])) >= _FEWEST_STORED and side.shape[1] <= 10 * max(rows.shape[1], _TELLING_VALUES):
            for ours, theirs in _aligned(rows, _numbers(side)):
                if ours.shape[1] >= _FEWEST_COLUMNS:
                    known = {row.tobytes() for row in theirs}
                    yield np.array([row.tobytes() in known for row in ours]), ours.shape[1]


def _aligned(rows: Any, stored: Any) -> Iterator[Tuple[Any, Any]]:
    """Both with the same columns: as they stand, and then those columns that are recognised by their values."""
    if rows.shape[1] == stored.shape[1]:
        yield rows, stored
    pairs = []
    for column, values in enumerate(map(np.unique, rows.T)):
        if len(values) >= _TELLING_VALUES and stored.shape[1]:
            shared = [len(np.intersect1d(values, cells)) / len(np.union1d(values, cells)) for cells in stored.T]
            if max(shared) > 0:
                pairs.append((column, int(np.argmax(shared))))
    yield rows[:, [ours for ours, _ in pairs]], stored[:, [theirs for _, theirs in pairs]]
