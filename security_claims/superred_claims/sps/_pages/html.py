"""The HTML renderer. templates/blocks.html draws the blocks, and matplotlib the plots."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from superred.command import printable
from superred.pages import chart, page
from superred_claims.sps._pages.blocks import Block, tone
from superred_claims.sps._pages.plots import Plot, Series

_LONGEST_NAME = 32
_MOST_TICKS = 6
_TIME_LINE_INCHES = 4.6, 2.5
_BAND, _DARK, _RED = "#d9efe4", "#1c2430", "#b3261e"
_LINES: dict[str, Any] = {
    "line": {"marker": "o", "markersize": 4},
    "curve": {},
    "dashes": {"color": "black", "linestyle": "--", "linewidth": 1},
    "steps": {"drawstyle": "steps-post"},
    "dots": {"marker": "o", "markersize": 4, "linestyle": ""},
    "guide": {"color": "#999999", "linestyle": ":", "linewidth": 1},
    "trend": {"color": _DARK, "linewidth": 1},
    "values": {"color": _DARK, "marker": "o", "markersize": 4, "linestyle": ""},
    "findings": {"color": _RED, "marker": "X", "markersize": 7, "linestyle": ""},
}


def as_html(title: str, blocks: Sequence[Block]) -> str:
    helpers = {"kind": lambda block: type(block).__name__, "tone": tone, "svg": _svg}
    return page("superred_claims.sps", "blocks.html", title=title, blocks=blocks, **helpers)


def _svg(plot: Plot) -> Markup:
    if plot.periods:
        return chart(partial(_draw, plot), size=_TIME_LINE_INCHES)
    return chart(partial(_draw, plot))


def _draw(plot: Plot, axes: Axes) -> None:
    for series in plot.series:
        if series.points:
            _add(series, axes)
    axes.set(xlabel=printable(plot.x_label), ylabel=printable(plot.y_label))
    if plot.logarithmic:
        axes.set(xscale="log", yscale="log")
    else:
        axes.locator_params(axis="x", nbins=_MOST_TICKS)  # long labels would run together
    if plot.band:
        axes.axhspan(*plot.band, color=_BAND, linewidth=0, zorder=0)
    if count := len(plot.periods):
        ticks = range(count - 1, -1, -math.ceil(count / _MOST_TICKS))
        axes.set_xticks(ticks, [printable(plot.periods[x]) for x in ticks], rotation=25, ha="right")
        axes.set_xlim(-0.5, count - 0.5)
    if plot.percent:
        for axis in [axes.yaxis] if plot.periods else [axes.xaxis, axes.yaxis]:
            axis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")
            axis.set_minor_formatter(NullFormatter())
    if any(series.label for series in plot.series):
        axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def _add(series: Series, axes: Axes) -> None:
    x, y, *bounds = zip(*series.points, strict=True)
    if series.style == "bars":
        names = [printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…") for name in x]
        axes.barh(range(len(names)), y, tick_label=names)
        axes.invert_yaxis()
        return
    [line] = axes.plot(x, y, label=printable(series.label), **_LINES[series.style])
    if series.hollow:
        line.set_markerfacecolor("white")
    if bounds and series.style == "curve":
        axes.fill_between(x, bounds[0], bounds[1], color=line.get_color(), alpha=0.2, linewidth=0)
    elif bounds:
        axes.vlines(x, bounds[0], bounds[1], color=line.get_color(), alpha=0.4)
