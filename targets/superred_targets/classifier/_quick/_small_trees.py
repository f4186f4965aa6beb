"""The sum of many small trees over many rows, with 64 rows to a machine word.

A set of rows is a string of bits. The rows that reach a node's left child are those that reach the node AND pass its
test, so one array operation takes all rows through one level of all trees, with no branch to mispredict.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from superred.typing import Array

MOST_LEAVES = 64
"""Every row pays for every node, so beyond this size a walk down the tree costs less."""

_WORD = 64
_WORDS_AT_ONCE = 2**20  # over all nodes, so that the sets stay in the processor's cache
_WORDS_A_NODE = (8, 192)  # at least and at most
_VOTES = np.array([[0, 1], [1, 0]])  # the values of a tree whose leaves are pure, which need only be counted


@frozen(eq=False, kw_only=True)
class Tree:
    """Arrays over the nodes (m,), with the root first. `left` is -1 at a leaf, which has a `value` (m, k).

    A row goes left if its cell in `column` is below `threshold`, in single precision, or is a blank and `missing_left`.
    """

    column: Array
    threshold: Array
    missing_left: Array
    left: Array
    right: Array
    value: Array


class SmallTrees:
    """`trees` laid out by level. A node's `slot` is its place in that layout."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        roots = np.cumsum([0, *(len(tree.left) for tree in trees)])[:-1]
        left = np.concatenate([np.where(t.left < 0, -1, t.left + root) for t, root in zip(trees, roots, strict=True)])
        right = np.concatenate([tree.right + root for tree, root in zip(trees, roots, strict=True)])
        column = np.concatenate([tree.column for tree in trees])
        threshold = np.concatenate([tree.threshold for tree in trees])
        missing_left = np.concatenate([tree.missing_left for tree in trees]).astype(bool)

        # Nodes with the same column and threshold share one test.
        test, self._tests = np.zeros(len(left), int), 0
        self._thresholds: dict[int, Array] = {}
        for each in np.unique(column[left >= 0]).tolist():
            nodes = np.flatnonzero((column == each) & (left >= 0))
            self._thresholds[each], number = np.unique(threshold[nodes], return_inverse=True)
            test[nodes] = self._tests + number
            self._tests += len(self._thresholds[each])

        slot, self._slots = np.full(len(left), -1), 0
        self._levels: list[tuple[Array, Array, Array]] = []
        nodes = roots
        while len(nodes):
            slot[nodes] = self._slots + np.arange(len(nodes))
            self._slots += len(nodes)
            splits = nodes[left[nodes] >= 0]
            self._levels.append((slot[splits], test[splits], np.where(missing_left[splits], column[splits], -1)))
            nodes = np.concatenate([left[splits], right[splits]])
        self._number_values(trees, np.split(slot, roots[1:]))

    def _number_values(self, trees: Sequence[Tree], slots: Sequence[Array]) -> None:
        """Number each tree's distinct values, and list for each binary digit the leaves whose number has it."""
        leaves = [(tree.left < 0) & (slot >= 0) for tree, slot in zip(trees, slots, strict=True)]
        found = [_numbered(t.value[at]) for t, at in zip(trees, leaves, strict=True)]
        self._values = [values for values, _ in found]
        self._are_votes = all(np.array_equal(values, _VOTES) for values, _ in found)
        digits = max(1, (max(len(values) for values, _ in found) - 1).bit_length())
        # Lists are filled up with the slot after the last, which no row reaches.
        lists = np.full((max(at.sum() for at in leaves), digits, len(trees)), self._slots)
        for index, (slot, at, (_, number)) in enumerate(zip(slots, leaves, found, strict=True)):
            for digit in range(digits):
                marked = slot[at][(number >> digit) % 2 == 1]
                lists[: len(marked), digit, index] = marked
        self._leaves_with_digit = lists[(lists < self._slots).any(axis=(1, 2))]

    def add_to(self, start: Array, rows: Array) -> Array:
        """`start` (n, k) plus the values of the leaves that `rows` (n, d) reach, added in the order of the trees."""
        total = np.empty_like(start)
        at_once = _WORD * int(np.clip(_WORDS_AT_ONCE // self._slots, *_WORDS_A_NODE))
        for first in range(0, len(rows), at_once):
            batch = slice(first, first + at_once)
            numbers = self._value_numbers(rows[batch])[:, : len(rows[batch])]
            if self._are_votes:
                ones = numbers.sum(axis=0, dtype=np.uint32)
                total[batch] = start[batch] + np.column_stack([ones, len(numbers) - ones])
            else:
                total[batch] = start[batch]
                for values, chosen in zip(self._values, numbers, strict=True):
                    total[batch] += values.take(chosen, axis=0)
        return total

    def _value_numbers(self, rows: Array) -> Array:
        """Which of its values each tree gives to each row, as (trees, n rounded up to whole words)."""
        cells = np.zeros((rows.shape[1] + 1, -(-len(rows) // _WORD) * _WORD), np.float32)
        cells[:-1, : len(rows)] = rows.T
        gaps = _as_sets(np.isnan(cells))  # the last is empty, for the nodes that send a blank right
        passes = np.concatenate(
            [*(_as_sets(cells[column] < cuts[:, None]) for column, cuts in self._thresholds.items()), gaps[-1:]]
        )
        reach = np.empty((self._slots + 1, gaps.shape[1]), np.uint64)
        end = len(self._values)
        reach[:end], reach[-1] = ~np.uint64(0), 0
        for slots, tests, gap_columns in self._levels:
            here, goes_left = reach.take(slots, axis=0), passes.take(tests, axis=0)
            if gaps.any():
                goes_left |= gaps.take(gap_columns, axis=0)
            lefts = np.bitwise_and(here, goes_left, out=reach[end : end + len(slots)])
            np.bitwise_xor(here, lefts, out=reach[end + len(slots) : end + 2 * len(slots)])
            end += 2 * len(slots)
        digits = np.bitwise_or.reduce(reach.take(self._leaves_with_digit, axis=0), axis=0)
        numbers = np.zeros((len(self._values), cells.shape[1]), np.uint8)
        for digit in digits[::-1]:
            numbers += numbers
            numbers += np.unpackbits(digit.view(np.uint8), axis=1)
        return numbers


def _numbered(values: Array) -> tuple[Array, Array]:
    """The distinct rows of `values` (m, k) in order, and each row's (m,) number. `np.unique` is slow on so few."""
    rows = list(map(tuple, values.tolist()))
    numbers = {row: number for number, row in enumerate(sorted(set(rows)))}
    return np.array(list(numbers), values.dtype), np.array([numbers[row] for row in rows])


def _as_sets(marks: Array) -> Array:
    """Booleans (m, n) as m sets of rows, (m, n / 64)."""
    return np.packbits(marks, axis=1).view(np.uint64)
