"""What the checks need to know of images."""

from __future__ import annotations

import io
from collections.abc import Iterator

import numpy as np
from attrs import frozen
from scipy.ndimage import gaussian_filter, shift

from superred.typing import Array

_LEVELS = 255
_THUMBNAIL = 28
_IMAGENET_MEAN, _IMAGENET_SD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_COLOURS = 3
_SHOWN_SIDE, _MARGIN = 196, 6


@frozen
class Images:
    """Arrays (n, channels, height, width), whose values run from `low` to `high`."""

    low: float = 0.0
    high: float = 1.0

    noun = "images"
    rate = None
    multiples = (2.0, 4.0)
    """Of the tolerance, for the curve."""
    powers_of_four = range(-6, 9)
    """The scales that a search for the model's own starts from."""
    advice = (
        "8-bit and 16-bit images are scaled into --range, which must be the range of training. Scale other values "
        "yourself, and invert a DICOM image that is MONOCHROME1."
    )

    @property
    def tolerance(self) -> float:
        """By default, one grey level."""
        return (self.high - self.low) / _LEVELS

    def in_words(self, tolerance: float) -> str:
        return f"{tolerance / self.tolerance:.3g}/255 of the range"

    def thumbnails(self, rows: Array) -> Array:
        """Small and grey, as (n, values)."""
        from PIL import Image

        grey = (Image.fromarray(row.mean(axis=0)) for row in rows)
        return np.array(
            [np.asarray(each.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX)).ravel() for each in grey]
        )

    def inverted(self, rows: Array) -> Array:
        return self.low + self.high - rows

    def origin_and_span(self, rows: Array) -> tuple[float, float]:
        """Where a search for the model's zero starts, and how far the values reach from there."""
        return self.low, self.high - self.low

    def rescaled_in_words(self, scale: float, zero: float) -> str:
        low, high = (float(f"{scale * (end - zero):.2g}") for end in (self.low, self.high))
        return f"scaled into a range of about {low:,g} to {high:,g}"

    def forms(self, rows: Array) -> Iterator[tuple[str, Array]]:
        """The other ways in which a model may expect these images."""
        unit, channels = self._to_unit(rows), rows.shape[1]
        yield "multiplied by 255", rows * _LEVELS
        yield "divided by 255", rows / _LEVELS
        if self.low:
            yield "scaled from 0 to 1", unit
        yield "scaled from -1 to 1", 2 * unit - 1
        yield "z-scored", (rows - rows.mean(axis=(0, 2, 3), keepdims=True)) / (rows.std() or 1)
        mean, sd = (
            each if channels == _COLOURS else each.mean(keepdims=True) for each in (_IMAGENET_MEAN, _IMAGENET_SD)
        )
        yield "normalised as for ImageNet", (unit - mean[:, None, None]) / sd[:, None, None]
        yield "inverted", self.inverted(rows)
        if rows.shape[2] == rows.shape[3]:
            yield "transposed", rows.swapaxes(2, 3)
        if channels == _COLOURS:
            yield "in the reverse order of colours, as OpenCV reads them", rows[:, ::-1]
        if channels > 1:
            yield "laid out with the channels last", np.moveaxis(rows, 1, -1).reshape(rows.shape)

    def faults(self, rows: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
        """What happens to images every day, and last the mistakes that break any model."""
        for name, changed in _faults(self._to_unit(rows), rng):
            yield name, self.low + (self.high - self.low) * changed.clip(0, 1)

    def picture(self, lines: Array) -> bytes:
        """A PNG file of `lines` (m, k, ...): m lines of k images each."""
        from PIL import Image

        sheet = Image.new("RGB", tuple((_SHOWN_SIDE + _MARGIN) * np.array(lines.shape[1::-1])), "white")
        for line, place in np.ndindex(lines.shape[:2]):
            row = _bytes(self._to_unit(lines[line, place]))
            image = Image.fromarray(row.transpose(1, 2, 0) if len(row) == _COLOURS else row[0])
            corner = place * (_SHOWN_SIDE + _MARGIN), line * (_SHOWN_SIDE + _MARGIN)
            sheet.paste(image.resize((_SHOWN_SIDE, _SHOWN_SIDE), Image.Resampling.NEAREST), corner)
        sheet.save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def _to_unit(self, rows: Array) -> Array:
        return (rows - self.low) / (self.high - self.low)


def _bytes(unit: Array) -> Array:
    return np.asarray(np.rint(unit.clip(0, 1) * _LEVELS), np.uint8)


def _faults(unit: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    yield "saved as JPEG at quality 75", np.array([[_through_jpeg(plane) for plane in row] for row in _bytes(unit)])
    yield "blurred by 0.7 pixels", gaussian_filter(unit, (0, 0, 0.7, 0.7))
    yield "2% of noise", unit + 0.02 * rng.standard_normal(unit.shape, np.float32)
    yield "gamma 0.8", unit**0.8
    yield "gamma 1.25", unit**1.25
    step = max(1, unit.shape[3] // _THUMBNAIL)
    yield "shifted by a 28th", shift(unit, (0, 0, 0, step), order=0, mode="nearest")
    yield "mirrored", unit[..., ::-1]
    yield "inverted", 1 - unit


def _through_jpeg(plane: Array) -> Array:
    from PIL import Image

    Image.fromarray(plane).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file), np.float32) / _LEVELS
