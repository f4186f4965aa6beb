"""The checks' statuses and figures over time. `sections` are those of each period, by its name."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from superred_claims.sps._pages.blocks import Block, Heading, Line, Link, PageOnly, Paragraph, Plots, Strip
from superred_claims.sps._pages.plots import Plot, Series
from superred_claims.sps._sections.section import Entry, Figure, Section

_READING = (
    "The green band is the accepted range, and an upright line is a 95% interval. A red cross is a finding: outside "
    "the band by more than chance. A hollow point has too few patients to tell, and a gap has no figure that may be "
    "shown. AUROC is the chance that a patient with the event gets a higher risk than one without. SD is a column's "
    "standard deviation in the reference."
)


def statuses(sections: Mapping[str, Sequence[Entry]]) -> Iterator[Block]:
    by_check = zip(*sections.values(), strict=True)
    rows = [[Line(each.status, [Link(each.title)], each.section.summary) for each in entries] for entries in by_check]
    yield PageOnly(Heading("Time line"), Strip(list(sections), rows))


def figures(sections: Mapping[str, Sequence[Entry]]) -> Iterator[Block]:
    """A plot of each headline figure."""
    by_title: dict[str, dict[int, tuple[Figure, Section]]] = {}
    for entries in zip(*sections.values(), strict=True):
        for position, entry in enumerate(entries):
            for figure in entry.section.figures:
                if figure.headline and isinstance(figure.value, int | float):
                    by_title.setdefault(figure.title, {})[position] = figure, entry.section
    if plots := [_plot(title, list(sections), points) for title, points in by_title.items()]:
        yield PageOnly(Heading("The figures over time"), Paragraph(_READING, "caption"), Plots(plots))


def _plot(title: str, periods: Sequence[str], points: Mapping[int, tuple[Figure, Section]]) -> Plot:
    series = [Series([(x, points[x][0].value if x in points else math.nan) for x in range(len(periods))], "trend")]
    for x, (figure, section) in points.items():
        is_outside = figure.band is None or not figure.band[0] <= float(figure.value or 0) <= figure.band[1]
        point = x, figure.value, *(figure.interval or ())
        is_finding = section.findings and is_outside
        series.append(Series([point], "findings" if is_finding else "values", hollow=bool(section.unsettled)))
    shown = [figure for figure, _ in points.values()]
    band = next((each.band for each in shown if each.band), None)
    return Plot(title, series, percent=shown[0].spec.endswith("%"), periods=periods, band=band)
