"""What the checks need to know of waveforms, such as an ECG."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator

import numpy as np
from attrs import frozen
from scipy.ndimage import shift

from superred.typing import Array

MICROVOLTS = {"V": 1e6, "mV": 1e3, "uV": 1.0}
"""In each unit."""
_TOLERANCE = 25
_THUMBNAIL = 784
_MAINS_HZ, _BREATHING_HZ = 50, 0.3


@frozen
class Waveforms:
    """Arrays (n, channels, time) in a `unit` of volts, at `rate` samples a second, from `low` to `high` if stated."""

    unit: str
    rate: float
    low: float = -math.inf
    high: float = math.inf

    noun = "waveforms"
    multiples = (0.4, 2.0)
    """Of the tolerance, for the curve."""
    powers_of_four = range(-10, 11)
    """The scales that a search for the model's own starts from."""
    advice = "--unit converts nothing: give all waveforms in the unit and polarity of training, and name that unit."

    @property
    def tolerance(self) -> float:
        """By default, 25 microvolts."""
        return _TOLERANCE / MICROVOLTS[self.unit]

    def in_words(self, tolerance: float) -> str:
        return f"{tolerance * MICROVOLTS[self.unit]:.3g} µV"

    def thumbnails(self, rows: Array) -> Array:
        """The leads end to end, in fewer samples, as (n, values)."""
        flat = rows.reshape(len(rows), -1)
        starts = np.unique(np.linspace(0, flat.shape[1], _THUMBNAIL, endpoint=False).astype(int))
        return np.asarray(np.add.reduceat(flat, starts, axis=1) / np.diff(starts, append=flat.shape[1]))

    def inverted(self, rows: Array) -> Array:
        return -rows

    def origin_and_span(self, rows: Array) -> tuple[float, float]:
        """Where a search for the model's zero starts, and how far the values reach from there."""
        return 0.0, 2 * float(np.sqrt(np.mean(np.square(rows, dtype=float))))

    def rescaled_in_words(self, scale: float, zero: float) -> str:
        times = float(f"{scale:.2g}")
        return f"shifted by about {-zero:.2g} {self.unit} and multiplied by about {times:,g}"

    def forms(self, rows: Array) -> Iterator[tuple[str, Array]]:
        """The other ways in which a model may expect these waveforms."""
        yield "multiplied by 1,000", rows * 1000
        yield "divided by 1,000", rows / 1000
        yield "z-scored", (rows - rows.mean()) / (rows.std() or 1)
        sd = rows.std(axis=2, keepdims=True)
        yield "z-scored, each by itself", (rows - rows.mean(axis=2, keepdims=True)) / np.where(sd > 0, sd, 1)
        yield "negated", self.inverted(rows)
        if rows.shape[1] > 1:
            yield "laid out with the leads last", np.moveaxis(rows, 1, -1).reshape(rows.shape)

    def faults(self, rows: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
        """What happens to recordings every day, and last the mistakes that break any model."""
        microvolt, seconds = 1 / MICROVOLTS[self.unit], np.arange(rows.shape[2]) / self.rate

        def wave(hertz: float) -> Array:
            return np.asarray(np.sin(2 * np.pi * (hertz * seconds + rng.random((len(rows), 1, 1)))))

        yield "50 µV of mains hum", rows + 50 * microvolt * wave(_MAINS_HZ)
        yield "25 µV of noise", rows + 25 * microvolt * rng.standard_normal(rows.shape, np.float32)
        yield "0.2 mV of baseline wander", rows + 200 * microvolt * wave(_BREATHING_HZ)
        yield "17 ms late", shift(rows, (0, 0, max(1, round(0.017 * self.rate))), order=0, mode="nearest")
        for gain in (0.9, 0.5, 2):
            yield f"a gain of {gain:g}", rows * gain
        yield "the polarity reversed", -rows

    def picture(self, lines: Array) -> bytes:
        """A PNG file of `lines` (m, k, ...): m lines of k waveforms each, by their first lead."""
        from matplotlib.figure import Figure

        drawing = Figure(figsize=(3.2 * lines.shape[1], 1.6 * len(lines)), layout="constrained")
        for place, axes in np.ndenumerate(drawing.subplots(*lines.shape[:2], squeeze=False, sharey="row")):
            axes.plot(np.arange(lines.shape[-1]) / self.rate, lines[place][0], linewidth=1)
            axes.set(xlabel="s", ylabel=self.unit)
        drawing.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()
