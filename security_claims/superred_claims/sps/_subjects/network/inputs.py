"""A network's inputs, from an array or from files, which are read a few at a time."""

from __future__ import annotations

import hashlib
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from superred import InputError
from superred.errors import ConfidentialError, describe
from superred.typing import Array
from superred_claims.sps._subjects.network.images import Images
from superred_claims.sps._subjects.network.waveforms import Waveforms
from superred_targets.classifier import own_code

Domain = Images | Waveforms

MOST_POSITIONS = 4096 * 4096
"""The most pixels in an image, or samples in a waveform."""
_MOST_CHANNELS = {2: 4, 1: 16}  # by the number of other axes
_PNG_DEPTH_AT = 24
_TWELVE_BITS = 4095
_SLACK = 1e-5
_NO_FILE = "no such file; --inputs names a column of paths, which are relative to the table"
_USE_LOAD = "read it with a function of your own, given by --load"


@frozen(eq=False)
class Inputs:
    """The `labels` (n,) of one table, and its inputs, which were all read once for their `thumbnails` (n, values)."""

    labels: Array
    thumbnails: Array
    shape: tuple[int, ...]
    stored_shape: tuple[int, ...]
    """That of the first, before its channels were put first."""
    digest: str
    _read: Callable[[int], Array]

    def __len__(self) -> int:
        return len(self.labels)

    def __fingerprint__(self) -> Any:
        return self.digest, self.labels

    def take(self, positions: Array) -> Array:
        """The inputs at these `positions`, in single precision, with their channels first."""
        return np.stack([self._read(position) for position in positions.tolist()])

    def batches(self, positions: Array, size: int) -> Iterator[Array]:
        """The same, `size` at a time."""
        for start in range(0, len(positions), size):
            yield self.take(positions[start : start + size])


def read_inputs(
    source: Array | Sequence[Path],
    labels: Array,
    domain: Domain,
    part: str,
    load: Callable[[str], Any] | None,
    notes: list[str],
) -> Inputs:
    """Go through an array's rows, or the files, so that a fault is named before the long work starts."""

    def name(position: int) -> str:
        if isinstance(source, np.ndarray) or not _is_there(source[position]):
            return f"row {position + 1:,} of the {part} {domain.noun}"
        return str(source[position])

    read = partial(_one, source, domain, load)
    digest, thumbnails, shape, said = hashlib.sha256(), [], None, set[str]()
    for position in range(len(source)):
        try:
            row = read(position, said)
        except ConfidentialError as error:
            raise ConfidentialError(f"{name(position)}: {error.summary}", error.cause) from error
        except InputError as error:
            raise InputError(f"{name(position)}: {error}") from None
        shape = shape or row.shape
        if row.shape != shape:
            raise InputError(
                f"the {domain.noun} differ in size or channels: {name(position)} has the shape {row.shape}, and "
                f"{name(0)} {shape}. Resize them as in training, in a function given by --load"
            )
        digest.update(row.tobytes())
        thumbnails.append(domain.thumbnails(row[None])[0].astype(np.float32))
    notes += sorted(said - set(notes))
    assert shape is not None
    stored_shape = _raw(source[0], load, domain, said).shape
    return Inputs(labels, np.array(thumbnails), shape, stored_shape, digest.hexdigest(), read)


def _one(
    source: Array | Sequence[Path],
    domain: Domain,
    load: Callable[[str], Any] | None,
    position: int,
    said: set[str] | None = None,
) -> Array:
    """What had to be assumed goes to `said`."""
    said = set() if said is None else said
    raw = _raw(source[position], load, domain, said)
    row = _channels_first(raw, domain, said)
    if raw.dtype.kind not in "biuf":
        raise InputError(f"it holds {raw.dtype}, and no numbers")
    if raw.dtype == np.uint8 and isinstance(domain, Images):
        said.add(f"8-bit values were scaled from 0 to 255 into the range {domain.low:g} to {domain.high:g}.")
        row = _scaled(row, 2**8 - 1, domain)
    row = np.ascontiguousarray(row, np.float32)
    if not np.isfinite(row).all():
        raise InputError("it holds NaN or infinity; mend it or leave it out")
    slack = _SLACK * (domain.high - domain.low) if math.isfinite(domain.high) else 0
    if row.min() < domain.low - slack or row.max() > domain.high + slack:
        raise InputError(
            f"its values run from {row.min():g} to {row.max():g}, outside the range {domain.low:g} to {domain.high:g}; "
            "give the least and the greatest value that the model takes as --range"
        )
    return np.asarray(row.clip(domain.low, domain.high))


def _raw(given: Array | Path, load: Callable[[str], Any] | None, domain: Domain, said: set[str]) -> Array:
    return np.asarray(_loaded(given, load, domain, said) if isinstance(given, Path) else given)


def _scaled(levels: Array, top: int, domain: Images) -> Array:
    return np.asarray(levels.astype(np.float32) / np.float32(top / (domain.high - domain.low)) + np.float32(domain.low))


def _channels_first(raw: Array, domain: Domain, said: set[str]) -> Array:
    axes = 2 if isinstance(domain, Images) else 1
    if raw.ndim == axes:
        raw = raw[None]
    if raw.ndim != axes + 1 or not raw.size:
        wanted = "(channels, height, width)" if axes == 2 else "(channels, time)"
        raise InputError(f"it has the shape {raw.shape}, and one of the {domain.noun} must have {wanted}")
    if raw.shape[-1] <= _MOST_CHANNELS[axes] < raw.shape[0]:
        said.add("The channels came last, and were put first.")
        raw = np.moveaxis(raw, -1, 0)
    _check_size(math.prod(raw.shape[1:]))
    return raw


def _check_size(positions: int) -> None:
    if positions > MOST_POSITIONS:
        raise InputError(
            f"it has {positions:,} pixels or samples, past the limit of {MOST_POSITIONS:,}; resize it first"
        )


def _is_there(path: Path) -> bool:
    """No message quotes a cell that names nothing, since it may be a note. `Path.exists` raises for a long one."""
    return os.path.exists(path)


def _loaded(path: Path, load: Callable[[str], Any] | None, domain: Domain, said: set[str]) -> Any:
    if load is not None:
        try:
            with own_code():
                return load(str(path))
        except Exception as error:
            if not _is_there(path):
                raise InputError(f"{_NO_FILE}. The function in --load raised {type(error).__name__}") from None
            raise ConfidentialError("the function in --load cannot read it", describe(error, 300)) from error
    if not os.path.isfile(path):  # as in `_is_there`
        raise InputError(_NO_FILE)
    from PIL import Image

    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, mmap_mode="r")
        if isinstance(domain, Waveforms):
            raise InputError(f"a waveform's file must be .npy; or {_USE_LOAD}")
        return _image(path, domain, said)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"it is past the limit of {MOST_POSITIONS:,} pixels; resize it first") from None
    except Exception as error:
        raise InputError(
            f"it is damaged, or no PNG, JPEG or .npy file ({describe(error, 100)}); for DICOM, {_USE_LOAD}"
        ) from None


def _image(path: Path, domain: Images, said: set[str]) -> Array:
    from PIL import ExifTags, Image

    with warnings.catch_warnings(action="ignore"), Image.open(path, formats=["PNG", "JPEG"]) as image:
        _check_size(image.width * image.height)
        if image.getexif().get(ExifTags.Base.Orientation, 1) not in (0, 1):
            raise InputError(f"it has a rotation tag (EXIF), which some programs apply and others ignore; {_USE_LOAD}")
        if image.format == "PNG" and _bit_depth(path) == 16:
            return _sixteen_bits(image, domain, said)
        if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., -1].min() < 255:
            raise InputError(f"part of it is transparent; {_USE_LOAD}")
        pixels = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    return pixels if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0)


def _bit_depth(path: Path) -> int:
    """Pillow does not say, and drops half of the bits of a colour image."""
    with path.open("rb") as file:
        return file.read(_PNG_DEPTH_AT + 1)[-1]


def _sixteen_bits(image: Any, domain: Images, said: set[str]) -> Array:
    if not image.mode.startswith("I"):
        raise InputError(f"it is a 16-bit PNG in colour; {_USE_LOAD}")
    levels = np.asarray(image)
    if "transparency" in image.info and (levels == image.info["transparency"]).any():
        raise InputError(f"part of it is transparent; {_USE_LOAD}")
    if 0 < levels.max() <= _TWELVE_BITS:
        raise InputError(f"it is a 16-bit PNG that uses 12 bits or fewer, so its white is not known; {_USE_LOAD}")
    said.add(f"16-bit values were scaled from 0 to 65,535 into the range {domain.low:g} to {domain.high:g}.")
    return _scaled(levels, 2**16 - 1, domain)
