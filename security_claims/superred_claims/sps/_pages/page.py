"""What every result becomes in order to be shown."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from superred_claims.sps._pages import terminal
from superred_claims.sps._pages.blocks import Block


@frozen
class Page:
    title: str
    blocks: Sequence[Block]

    def show(self) -> None:
        """Print it to the terminal."""
        terminal.show(self.blocks)

    def html(self) -> str:
        from superred_claims.sps._pages.html import as_html  # matplotlib is slow to load, and a terminal needs none

        return as_html(self.title, self.blocks)

    def framed(self) -> str:
        """For a notebook."""
        from superred.pages import framed

        return framed(self.html())
