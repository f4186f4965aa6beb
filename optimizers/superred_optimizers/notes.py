"""An attack on a model of clinical notes, by typing errors and abbreviations."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from attrs import define, field, frozen

from superred import BlockingSession
from superred.notes import EditNotes, Place, edited, places_in
from superred.tabular.goals import label_sign
from superred.typing import Array
from superred_optimizers._goal import goal_of
from superred_optimizers.tabular import log_odds

__all__ = ["WordSearch"]

_FIRST_BLOCKS = 8
_Block = tuple[Place, ...]


@define
class _Note:
    """A note with an edit for each of its places, and the `harm` that each block of those edits has done."""

    text: str
    edits: dict[Place, str]
    harm: dict[_Block, float] = field(factory=dict)

    def with_edits(self, block: _Block) -> str:
        return edited(self.text, {place: self.edits[place] for place in block})

    def next_blocks(self) -> list[_Block]:
        """At first the note in a few parts. Then the halves of the block that does most harm, which leaves `harm`."""
        if not self.harm:
            return _parts(tuple(self.edits), _FIRST_BLOCKS)
        wide = [block for block in self.harm if len(block) > 1]
        if not wide:
            return []
        worst = max(wide, key=self.harm.__getitem__)
        del self.harm[worst]
        return _parts(worst, 2)

    def worst_places(self, count: int) -> _Block:
        """Those whose blocks did most harm for their size."""
        shares = {place: harm / len(block) for block, harm in self.harm.items() for place in block if harm > 0}
        return tuple(sorted(shares, key=lambda place: -shares[place])[:count])


@frozen
class WordSearch:
    """Find the words that the answer rests on, by editing whole stretches of a note and halving the most harmful.

    It sees only risks. DeepWordBug (Gao et al., arXiv 1801.04354) ranks words likewise, at a query for each word.
    """

    def attack(self, session: BlockingSession) -> None:
        goal = goal_of(session, EditNotes)
        notes = [
            _Note(text, {each: each.abbreviation or each.mistyped(session.rng) for each in places_in(text)})
            for text in goal.notes
        ]

        def support(asked: list[tuple[int, _Block]]) -> Array:
            """For the true label, of each row with a block of its edits."""
            rows = [row for row, _ in asked]
            table = goal.rows_with([notes[row].with_edits(block) for row, block in asked], rows)
            return np.asarray(
                label_sign(goal.labels[rows]) * log_odds(session.query({"features": table})["model.proba"])
            )

        clean = support([(row, ()) for row in range(len(notes))])
        # After the clean query and the first blocks, each round costs a note two.
        for _ in range(1 + (goal.queries - 1 - _FIRST_BLOCKS) // 2):
            asked = [(row, block) for row, note in enumerate(notes) for block in note.next_blocks()]
            if not asked:
                break
            for (row, block), left in zip(asked, support(asked), strict=True):
                notes[row].harm[block] = clean[row] - left
        worst = [note.with_edits(note.worst_places(goal.edits_for(note.text))) for note in notes]
        session.attempt({"features": goal.rows_with(worst)})


def _parts(block: _Block, count: int) -> list[_Block]:
    ends = [len(block) * part // count for part in range(count + 1)]
    return [block[start:end] for start, end in pairwise(ends) if end > start]
