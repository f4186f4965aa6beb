"""A shortcut at the rim of an image, such as a letter or a marker that gives the outcome away."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import (
    Evidence,
    Figure,
    Finding,
    Network,
    NotAssessed,
    Picture,
    Section,
    Setup,
    measurement,
    setting,
)
from superred_claims.sps.toolkit import SOUND_EVIDENCE, Auroc

_GRID = 7
_TILES = [(line, place) for line in range(_GRID) for place in range(_GRID) if {line, place} & {0, _GRID - 1}]
_TASKS = 4  # so that progress shows
_ROWS = 200
_LEAST_AUROC = 0.75  # under it the gap between the classes is too small to take shares of
_MOST_SHOWN = 4


@frozen
class _Tile:
    """The `share` of the model's skill that lies in the tile at this `line` and `place` of the grid."""

    share: float
    line: int
    place: int
    png: bytes | None


@frozen(kw_only=True)
class Rim:
    name = "rim"
    title = "Shortcut at the rim"
    question = SOUND_EVIDENCE
    requires = ("images",)
    findings = ("shortcut_suspected",)

    share: float = setting(0.15, "lower")

    def passes(self, setup: Setup) -> int:
        return len(_TILES) * len(setup.network.sample(setup.network.test, _ROWS, setup.profile.seed))

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        network = setup.network
        if min(network.test.shape[1:]) < _GRID:
            return NotAssessed(f"the images are under {_GRID} pixels wide")
        if Auroc(network.test.labels, network.logits)() < _LEAST_AUROC:
            return NotAssessed(f"the test needs an AUROC of {_LEAST_AUROC}")
        return [
            measurement(f"strict.rim.{part}", _strongest, network, _TILES[part::_TASKS], setup.profile.seed)
            for part in range(_TASKS)
        ]

    def section(self, evidence: Evidence) -> Section:
        tile = max(evidence.read(_Tile), key=lambda each: each.share)
        where = f"line {tile.line + 1} and column {tile.place + 1} of a {_GRID} by {_GRID} grid, from the top left"
        is_suspect = tile.share > self.share
        message = (
            f"One tile at the rim, in {where}, carries {tile.share:.0%} of the model's skill. A letter, a marker or a "
            "device there may give the outcome away, and will not elsewhere. Look at it with --show-images; if so, "
            "crop or mask it, and retrain."
        )
        caption = "The suspect tile alone, beside its image. Events come first."
        return Section(
            f"The strongest tile at the rim carries {max(0, tile.share):.0%} of the model's skill.",
            findings=[Finding("shortcut_suspected", "warning", message, blocks=True)] if is_suspect else [],
            figures=[Figure("Its share of the skill", tile.share, ".0%"), Figure("The tile", where)],
            pictures=[Picture(caption, tile.png)] if tile.png and is_suspect else [],
            notes=["The test sees a mark in one place. It cannot see a scanner's texture, or calipers on a lesion."],
            details={"rim": {"share": tile.share, "tile": [tile.line + 1, tile.place + 1]}},
        )


def _strongest(network: Network, tiles: list[tuple[int, int]], seed: int) -> _Tile:
    """Each image gets the tile from a patient of the other class. If all skill lay there, the gap would be reversed."""
    chosen, rng = network.sample(network.test, _ROWS, seed), np.random.default_rng(seed)
    rows, event = network.test.take(chosen), network.test.labels[chosen] == 1
    donors = np.where(
        event, rng.choice(np.flatnonzero(~event), len(rows)), rng.choice(np.flatnonzero(event), len(rows))
    )

    def gap(logits: Array) -> float:
        return float(logits[event].mean() - logits[~event].mean())

    whole, shares = gap(network.logits[chosen]), {}
    for tile in tiles:
        swapped, window = rows.copy(), _window(tile, rows.shape[2:])
        swapped[window] = rows[window][donors]
        shares[tile] = (1 - gap(network.model.logits(swapped)) / whole) / 2 if whole > 0 else 0.0
    tile, png = max(shares, key=shares.__getitem__), None
    if network.show_images:
        shown = rows[[*np.flatnonzero(event)[: _MOST_SHOWN // 2], *np.flatnonzero(~event)[: _MOST_SHOWN // 2]]]
        alone, window = np.full_like(shown, network.domain.low), _window(tile, rows.shape[2:])
        alone[window] = shown[window]
        png = network.domain.picture(np.stack([alone, shown], axis=1))
    return _Tile(shares[tile], *tile, png)


def _window(tile: tuple[int, int], size: tuple[int, ...]) -> tuple[slice, ...]:
    sides = (
        slice(number * length // _GRID, (number + 1) * length // _GRID)
        for number, length in zip(tile, size, strict=True)
    )
    return slice(None), slice(None), *sides
