"""The blocks of a page. All their text stays text.

A new kind of block needs a class here, a case in `terminal.py`, and a macro in `templates/blocks.html`.
A `style` names classes of that template's style sheet.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from attrs import frozen

from superred_claims.sps._pages.plots import Picture, Plot

_TONES = {
    **dict.fromkeys(("PRODUCTION", "passed"), "good"),
    **dict.fromkeys(("CONDITIONAL", "warning", "unsettled", "open", "accepted"), "fair"),
    **dict.fromkeys(("not assessed", "measured", "cleared"), "none"),
}


def tone(word: str) -> str:
    """The colour of a status, a verdict or a tag. An unknown word never looks good."""
    return _TONES.get(word, "bad")


@frozen
class Tag:
    """A status or a verdict, in its colour."""

    text: str


@frozen
class Link:
    """Text that leads to the `anchor` of a heading or a group, if it has one."""

    text: str
    anchor: str = ""


@frozen
class Term:
    """Bold text, or plain text with its `meaning` in small print."""

    text: str
    meaning: str = ""


Cell: TypeAlias = str | Tag | Link | Term


@frozen
class Heading:
    text: str
    level: Literal[1, 2] = 2
    status: str = ""
    anchor: str = ""


@frozen
class Paragraph:
    """With no text, it is a blank line in a terminal."""

    text: str
    style: Literal["", "small", "caption", "strong", "effect", "code"] = ""


@frozen
class Banner:
    """The answer about a `subject`, with the `reason` for it and the `blocks` that bear it out."""

    subject: str
    headline: str
    tone: str
    blocks: Sequence[Block]
    reason: str = ""


@frozen
class Answer:
    """The answer with this `name`: its `question`, its `state`, and the reason for that."""

    name: str
    question: str
    state: str
    why: str


@frozen
class Item:
    """A finding or a condition. `where` gives its periods or tables, and `accepted` the team's reason to bear it."""

    tag: str
    id: str
    text: str
    where: str = ""
    accepted: str | None = None


@frozen
class Items:
    items: Sequence[Item | str]
    style: str = ""


@frozen
class Line:
    """The state of one check, or of several that share it, with the `ids` of their findings."""

    status: str
    titles: Sequence[Link]
    summary: str
    ids: Sequence[str] = ()


@frozen
class Checks:
    lines: Sequence[Line]


@frozen
class Grid:
    """A table, which may have no `head`. An empty row is a gap between its parts."""

    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    style: str = ""

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Cell]], style: str = "") -> Grid:
        """From rows that map the columns' titles to their cells."""
        return cls(list(rows[0]) if rows else [], [list(row.values()) for row in rows], style)


@frozen
class Plots:
    """Charts, side by side. Like a `Picture` and a `Strip`, they are left out of a terminal."""

    plots: Sequence[Plot]


@frozen
class Strip:
    """A coloured box for each check and period: each of the `rows` has a check's `Line` in each of the `periods`."""

    periods: Sequence[str]
    rows: Sequence[Sequence[Line]]


@frozen
class Group:
    """Blocks that a page lays out together. With a title as `folded`, they open on a click and no terminal has them."""

    style: str
    blocks: Sequence[Block]
    anchor: str = ""
    folded: str = ""


class PageOnly:
    def __init__(self, *blocks: Block) -> None:
        self.blocks = blocks


class TerminalOnly:
    def __init__(self, *blocks: Block) -> None:
        self.blocks = blocks


Block: TypeAlias = (
    Heading
    | Paragraph
    | Banner
    | Answer
    | Items
    | Checks
    | Grid
    | Plots
    | Picture
    | Strip
    | Group
    | PageOnly
    | TerminalOnly
)
