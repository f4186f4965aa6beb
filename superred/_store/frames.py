"""pandas values in a store, column by column, so that every dtype and index comes back as it was."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from superred.secrets import scrub


class Encoder(Protocol):
    """Turns any value into JSON, and has `put` store a blob and return its key."""

    put: Callable[[bytes], str]

    def __call__(self, value: Any) -> Any: ...


def encode_pandas(value: Any, encode: Encoder) -> Any:
    if value is pd.NA or value is pd.NaT:
        return {"$": "pandas.missing", "v": value is pd.NA}
    if isinstance(value, pd.DataFrame):
        cells = [_cells(value.iloc[:, place], encode) for place in range(value.shape[1])]
        return {
            "$": "pandas.frame",
            "v": cells,
            "index": encode(value.index),
            "columns": encode(value.columns),
            "attrs": encode(value.attrs),
        }
    if isinstance(value, pd.Series):
        return {
            "$": "pandas.series",
            "v": _cells(value, encode),
            "index": encode(value.index),
            "name": encode(value.name),
        }
    if isinstance(value, pd.RangeIndex):
        return {"$": "pandas.range", "v": [value.start, value.stop, value.step], "name": encode(value.name)}
    if isinstance(value, pd.MultiIndex):
        return {"$": "pandas.levels", "v": [encode(value.get_level_values(level)) for level in range(value.nlevels)]}
    if isinstance(value, pd.Index):
        step = value.freqstr if isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex) else None
        return {"$": "pandas.index", "v": _cells(value, encode), "name": encode(value.name), "step": step}
    if isinstance(value, pd.Timestamp | pd.Timedelta | pd.Period | pd.Interval):
        return {"$": "pandas.scalar", "v": _cells(pd.Series([value]), encode)}
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _cells(value, encode)
    raise TypeError("of pandas' types, only tables, columns, indexes and their cells can be stored")


def _cells(column: Any, encode: Encoder) -> Any:
    dtype, cells = column.dtype, getattr(column, "array", column)
    if isinstance(dtype, np.dtype):
        return encode(column.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        return {
            "$": "pandas.categories",
            "v": encode(cells.codes),
            "levels": encode(dtype.categories),
            "ordered": bool(dtype.ordered),
        }
    if isinstance(dtype, pd.StringDtype):
        texts = cells.to_numpy(object, na_value=None).tolist()
        return {"$": "pandas.text", "v": encode(texts), "storage": dtype.storage, "nan": dtype.na_value is not pd.NA}
    table = pa.Table.from_pandas(pd.DataFrame({"cells": cells}), preserve_index=False)
    native = isinstance(dtype, pd.ArrowDtype)
    if native and dtype.kind in "OUS" and (text := str(cells.tolist())) != scrub(text):
        raise ValueError("it holds a secret")
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    content = sink.getvalue().to_pybytes()
    if _from_arrow(content, native).dtype != dtype:
        raise TypeError(f"the dtype {dtype} would not come back as it is")
    return {"$": "pandas.arrow", "blob": encode.put(content), "native": native}


def _from_arrow(content: bytes, native: bool) -> Any:
    table = pa.ipc.open_stream(content).read_all()
    return pd.arrays.ArrowExtensionArray(table["cells"]) if native else table.to_pandas()["cells"].array


def _series(cells: Any) -> pd.Series:
    return pd.Series(cells, dtype=cells.dtype)


def decode_pandas(get: Callable[[str], bytes], node: dict[str, Any]) -> Any:
    value: Any = node.get("v")
    match node["$"].removeprefix("pandas."):
        case "missing":
            return pd.NA if value else pd.NaT
        case "frame":
            frame = pd.DataFrame(dict(enumerate(map(_series, value))), index=range(len(node["index"])))
            frame.index, frame.columns, frame.attrs = node["index"], node["columns"], node["attrs"]
            return frame
        case "series":
            return pd.Series(value, dtype=value.dtype, index=node["index"], name=node["name"])
        case "range":
            return pd.RangeIndex(*value, name=node["name"])
        case "levels":
            return pd.MultiIndex.from_arrays(value)
        case "index":
            index = pd.Index(value, dtype=value.dtype, name=node["name"], tupleize_cols=False)
            return type(index)(index, freq=node["step"]) if node["step"] else index
        case "scalar":
            return _series(value).iloc[0]
        case "categories":
            return pd.Categorical.from_codes(value, node["levels"], ordered=node["ordered"])
        case "text":
            return pd.array(value, pd.StringDtype(node["storage"], **({"na_value": np.nan} if node["nan"] else {})))
        case "arrow":
            return _from_arrow(get(node["blob"]), node["native"])
    raise ValueError(f"unknown kind of value {node['$']!r}")
