"""The terminal renderer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from superred.command import console, printable
from superred_claims.sps._pages.blocks import (
    Answer,
    Banner,
    Block,
    Cell,
    Checks,
    Grid,
    Group,
    Heading,
    Item,
    Items,
    Paragraph,
    Tag,
    Term,
    TerminalOnly,
    tone,
)

_COLOURS = {"good": "green", "fair": "yellow", "none": "dim", "bad": "red"}
_TITLE_WIDTH = 25


def show(blocks: Sequence[Block]) -> None:
    out = console()
    for part in _parts(blocks):
        out.print(part, soft_wrap=isinstance(part, Text) and not out.is_terminal)  # a pipe gets each sentence whole


def _parts(blocks: Sequence[Block]) -> Iterator[Text | Table]:
    for block in blocks:
        match block:
            case Heading():
                yield _text(block.text, "bold")
            case Paragraph():
                yield _text(block.text)
            case Banner():
                headline = _text(block.headline, f"bold {_COLOURS[block.tone]}")
                yield Text.assemble(_text(f"{block.subject}: "), headline, _text(f". {block.reason}".rstrip()))
                yield from _parts(block.blocks)
            case Answer():
                asked = _text(f"{block.name} ({block.question}): ", "bold")
                yield Text.assemble(asked, _cell(Tag(block.state)), _text(f". {block.why}"))
            case Items():
                yield from map(_item, block.items)
            case Checks():
                yield _checks(block)
            case Grid():
                yield from (_grid(block), Text())
            case Group(folded="") | TerminalOnly():
                yield from _parts(block.blocks)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def _cell(cell: Cell) -> Text:
    if isinstance(cell, str):
        return _text(cell)
    if isinstance(cell, Tag):
        return _text(cell.text, f"bold {_COLOURS[tone(cell.text)]}")
    return _text(cell.text, "bold" if isinstance(cell, Term) else "")


def _item(item: Item | str) -> Text:
    if isinstance(item, str):
        return _text(f"- {item}")
    where = f" ({item.where})" if item.where else ""
    return Text.assemble("- ", _cell(Tag(item.tag)), _text(f" {item.id}{where}: {item.text}"))


def _checks(checks: Checks) -> Table:
    table = Table(box=None, show_header=False)
    table.add_column(no_wrap=True, width=len("not assessed"))
    table.add_column(width=_TITLE_WIDTH)
    table.add_column(overflow="fold")
    for line in checks.lines:
        titles, ids = ", ".join(each.text for each in line.titles), "".join(f" [{each}]" for each in line.ids)
        table.add_row(_cell(Tag(line.status)), _text(titles), _text(line.summary + ids))
    return table


def _grid(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, show_header=bool(grid.head))
    for position, title in enumerate(grid.head):
        is_figure = position > 0 and grid.style == "figures"
        table.add_column(_text(title), justify="right" if is_figure else "left", overflow="fold")
    for row in grid.rows:
        if row:
            table.add_row(*map(_cell, row))
        else:
            table.add_section()
    return table
