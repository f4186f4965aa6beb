"""Self-contained HTML pages for reports: no script, nothing fetched, and every value escaped."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from html import escape
from typing import Any

import matplotlib
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from superred.command import figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
"""Okabe and Ito's palette, which readers with colour blindness can tell apart."""

_FRAME_STYLE = "width: 100%; height: 40rem; border: 0"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "superred",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
}


def chart(draw: Callable[[Axes], object], *, size: tuple[float, float] = (4.6, 3.2)) -> Markup:
    """What `draw` puts on one pair of axes of `size` inches, as inline SVG. Labels stay text."""
    svg = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        drawing = Figure(figsize=size, layout="constrained")
        draw(drawing.subplots())
        drawing.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])


def page(package: str, template: str, **values: Any) -> str:
    """Fill the Jinja `template` in the `templates` folder of `package` with `values`, each escaped.

    It may extend `page.html`, import `table` from `table.html`, and use `| number`.
    """
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("superred")])
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters["number"] = figure
    return jinja.get_template(template).render(values)


def framed(html: str) -> str:
    """The page `html` as a notebook's output. The frame keeps its styles from the notebook, and lets no script run."""
    # In a frame, a link within the page would otherwise lead to the notebook's own address.
    page = html.replace("<head>", '<head>\n<base href="about:srcdoc">', 1)
    return f'<iframe sandbox title="superred" style="{_FRAME_STYLE}" srcdoc="{escape(page)}"></iframe>'
