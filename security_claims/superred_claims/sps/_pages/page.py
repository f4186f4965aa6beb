"""Reports as one HTML page for a review board."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from superred.command import printable, span
from superred.pages import chart, page
from superred_claims.sps._pages import words
from superred_claims.sps._sections.report import Report
from superred_claims.sps._sections.section import Plot, Series
from superred_claims.sps._stats.score import CAVEAT, TITLES

_LONGEST_NAME = 32
_LINES: dict[str, Any] = {
    "line": {"marker": "o", "markersize": 4},
    "curve": {},
    "dashes": {"color": "black", "linestyle": "--", "linewidth": 1},
    "steps": {"drawstyle": "steps-post"},
    "dots": {"marker": "o", "markersize": 4, "linestyle": ""},
    "guide": {"color": "#999999", "linestyle": ":", "linewidth": 1},
}


def to_html(*reports: Report) -> str:
    """Make one self-contained, printable page. It holds no patient's row.

    Args:
        *reports: One audit, or several to set side by side.

    Returns:
        The page's HTML.
    """
    return audits_page("audit.html", reports)


def audits_page(template: str, reports: Sequence[Report], **more: Any) -> str:
    """`template` is audit.html, or extends it."""
    shared = {"words": words, "titles": TITLES, "caveat": CAVEAT, "span": span, "svg": svg}
    return page("superred_claims.sps", template, reports=reports, **shared, **more)


def svg(plot: Plot) -> Markup:
    return chart(partial(_draw, plot))


def _draw(plot: Plot, axes: Axes) -> None:
    for series in plot.series:
        if series.points:
            _add(series, axes)
    axes.set(xlabel=printable(plot.x_label), ylabel=printable(plot.y_label))
    if plot.logarithmic:
        axes.set(xscale="log", yscale="log")
    if plot.percent:
        for axis in (axes.xaxis, axes.yaxis):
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
    if bounds and series.style == "curve":
        axes.fill_between(x, bounds[0], bounds[1], color=line.get_color(), alpha=0.2, linewidth=0)
    elif bounds:
        axes.vlines(x, bounds[0], bounds[1], color=line.get_color(), alpha=0.4)
