"""What passes between the two processes: a JSON header and raw bytes. Neither side unpickles a message."""

import json
import struct
from typing import IO, Any, Dict, List, Sequence, Tuple

import numpy as np

READY = b"superred is listening\n"
"""Whatever a launcher or a start-up file prints before this is skipped."""

Message = Tuple[Dict[str, Any], bytes]

_SIZES = struct.Struct("<QQ")
_MOST_HEADER = 2**26
_NAN, _NONE = -1, -2  # scikit-learn's encoders take these for two levels


def write(stream: IO[bytes], header: Dict[str, Any], payload: bytes = b"") -> None:
    text = json.dumps(header, default=_plain).encode()
    stream.write(_SIZES.pack(len(text), len(payload)) + text)
    stream.write(payload)
    stream.flush()


def read(stream: IO[bytes], most: int) -> Message:
    """The next message, whose payload may have `most` bytes. Raises `EOFError` if the other side has gone."""
    header_size, payload_size = _SIZES.unpack(_exactly(stream, _SIZES.size))
    if header_size > _MOST_HEADER or payload_size > most:
        raise ValueError("the message is too long")
    return dict(json.loads(_exactly(stream, header_size).decode())), _exactly(stream, payload_size)


def _exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, (np.generic, np.ndarray)) else str(value)


def pack(table: Any) -> Message:
    """A DataFrame or an array (n, d), column by column; a list of notes; or images or waveforms, as they lie."""
    if isinstance(table, list):
        return {"notes": len(table)}, json.dumps(table).encode()
    if table.ndim > 2:
        return {"shape": list(table.shape)}, table.astype("<f4").tobytes()
    named = hasattr(table, "columns")
    packed = [_pack_column(cells) for cells in ([cells for _, cells in table.items()] if named else table.T)]
    header = {"names": list(table.columns) if named else None, "columns": [about for about, _ in packed]}
    return dict(header, rows=len(table)), b"".join(values.tobytes() for _, values in packed)


def _pack_column(cells: Any) -> Tuple[Dict[str, Any], Any]:
    import pandas as pd

    about: Dict[str, Any] = {}
    if isinstance(cells.dtype, pd.CategoricalDtype):
        about = {"levels": cells.cat.categories.tolist(), "ordered": cells.cat.ordered}
        values = cells.cat.codes.to_numpy()
    elif isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biufMm":
        values = np.asarray(cells)
    elif cells.dtype.kind in "iuf":  # old libraries do not know pandas' nullable numbers
        values = cells.to_numpy(dtype=float, na_value=np.nan)
    else:
        objects = np.asarray(cells, dtype=object)
        values, levels = pd.factorize(objects)
        gaps = np.flatnonzero(values < 0)
        values[gaps] = [_NONE if cell is None else _NAN for cell in objects[gaps]]
        about = {"levels": levels.tolist()}
    return dict(about, dtype=values.dtype.str), values


def unpack(header: Dict[str, Any], payload: bytes) -> Any:
    """The table that was packed; an array where pandas is not installed."""
    if "notes" in header:
        return json.loads(payload.decode())
    if "shape" in header:
        return np.frombuffer(payload, "<f4").reshape(header["shape"]).copy()
    columns, start = [], 0
    for about in header["columns"]:
        columns.append(np.frombuffer(payload, about["dtype"], header["rows"], start))
        start += columns[-1].nbytes
    try:
        import pandas as pd
    except ImportError:
        header = dict(header, names=None)
    if header["names"] is None:
        return np.column_stack([_cells(about, values) for about, values in zip(header["columns"], columns)])
    series: List[Any] = []
    for about, values in zip(header["columns"], columns):
        if "ordered" in about:
            series.append(pd.Categorical.from_codes(values, about["levels"], ordered=about["ordered"]))
        else:
            series.append(pd.Series(_cells(about, values), dtype=object) if "levels" in about else values.copy())
    return pd.DataFrame(dict(zip(header["names"], series)), columns=header["names"])


def _cells(about: Dict[str, Any], values: Any) -> Any:
    levels: Sequence[Any] = about.get("levels", ())
    return np.array([*levels, None, np.nan], dtype=object)[values] if "levels" in about else values
