"""The two renderers, on blocks alone."""

import subprocess
import sys

import pytest
from bs4 import BeautifulSoup

from browser import HOSTILE
from superred_claims.sps._pages import blocks as b
from superred_claims.sps._pages.page import Page
from superred_claims.sps._pages.plots import Plot, Series

pytestmark = pytest.mark.offline

TEXT = f"{HOSTILE}\x1b[2J[red]"
LINE = b.Line("failed", [b.Link(TEXT, TEXT)], TEXT, [TEXT])
EVERYWHERE = [
    b.Heading(TEXT, status=TEXT, anchor=TEXT),
    b.Paragraph(TEXT),
    b.Paragraph(TEXT, "code"),
    b.Banner(TEXT, TEXT, "bad", [], TEXT),
    b.Items([TEXT, b.Item(TEXT, TEXT, TEXT, TEXT, TEXT)]),
    b.Checks([LINE]),
    *(b.Grid([TEXT, TEXT], [[cell, cell]]) for cell in (TEXT, b.Tag(TEXT), b.Link(TEXT, TEXT), b.Term(TEXT, TEXT))),
]
ON_THE_PAGE = [
    b.Strip([TEXT], [[LINE]]),
    b.Plots([Plot(TEXT, [Series([(0, 1, 0, 2)], "findings", TEXT)], periods=[TEXT], band=(0, 1))]),
    b.Group("", [b.Paragraph(TEXT)], folded=TEXT),
    b.PageOnly(b.Paragraph(TEXT)),
]


def body(block):
    page = BeautifulSoup(Page(TEXT, [block]).html(), "html.parser")
    assert page.select("script, img") == []
    return page.body.get_text()


@pytest.mark.parametrize("block", EVERYWHERE, ids=lambda block: type(block).__name__)
def test_text_stays_text(block, capsys):
    Page("", [block]).show()
    said = capsys.readouterr().out
    assert ("</text></svg>" in said, "\x1b" in said, TEXT in body(block)) == (True, False, True)


@pytest.mark.parametrize("block", ON_THE_PAGE, ids=lambda block: type(block).__name__)
def test_a_terminal_leaves_out_what_is_for_the_page(block, capsys):
    Page("", [block]).show()
    assert (capsys.readouterr().out, TEXT in body(block)) == ("", True)


def test_a_page_leaves_out_what_is_for_the_terminal(capsys):
    block = b.TerminalOnly(b.Paragraph("Give --html."))
    Page("", [block]).show()
    assert (capsys.readouterr().out, "--html" in body(block)) == ("Give --html.\n", False)


def test_a_terminal_loads_no_library_of_the_page():
    code = """
import sys
from superred_claims.sps._jobs.monitor.report import Monitoring, Period, monitoring_page
from superred_claims.sps._sections import report
period = Period(period="May", rows=20, patients=20, enough_rows=True, sections=[])
about = dict(columns=[], reference=dict(rows=20, patients=20), threshold=0.5, settings={}, notes=[])
monitoring_page(Monitoring(name="log", periods=[period], **about)).show()
print({"matplotlib", "jinja2"} & set(sys.modules))
"""
    first, *_, loaded = subprocess.check_output([sys.executable, "-c", code], text=True, encoding="utf-8").splitlines()
    assert (first, loaded) == ("log: No finding in May.", "set()")
