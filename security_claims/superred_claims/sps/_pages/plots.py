"""Charts and images, as data."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any, Literal

from attrs import field, frozen


@frozen
class Series:
    """One line, or one set of dots or bars, in a `Plot`.

    Args:
        points: Each is (x, y). For "dots" and a "curve" it may be (x, y, low, high), and for "bars" it is (name,
            length). "values" and "findings" are dots too.
        style: How it is drawn. A time line has a thin "trend" through dark "values" and red "findings".
        label: Its name in the legend.
        hollow: Whether its dots are left white.
    """

    points: Sequence[Sequence[Any]]
    style: Literal["line", "curve", "dashes", "steps", "dots", "bars", "guide", "trend", "values", "findings"] = "line"
    label: str = ""
    hollow: bool = False


@frozen
class Plot:
    """A chart in a report.

    Args:
        caption: What it shows.
        series: What is drawn, on one pair of axes.
        x_label: The horizontal axis's title.
        y_label: The vertical axis's.
        percent: Whether both axes show shares as percentages.
        logarithmic: Whether both axes are logarithmic.
        periods: For a time line, the names that stand for x = 0, 1, 2 and so on. `percent` is then for y alone.
        band: A range of y to shade as accepted.
    """

    caption: str
    series: Sequence[Series]
    x_label: str = ""
    y_label: str = ""
    percent: bool = False
    logarithmic: bool = False
    periods: Sequence[str] = ()
    band: tuple[float, float] | None = None


@frozen
class Picture:
    """An image for the page alone. Give a patient's image only if the user has asked for that.

    Args:
        caption: What it shows.
        png: The bytes of a PNG file.
    """

    caption: str
    png: bytes = field(repr=False)

    @property
    def uri(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"
