"""A network's answer as named outputs, and the one that --model-output chooses."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen
from scipy.optimize import minimize_scalar

from superred import InputError
from superred.typing import Array
from superred_targets.classifier._outputs import CHOOSE

_CHOICE = re.compile(r"(?:(?P<link>sigmoid|softmax):)?(?P<name>.*?)(?:\[(?P<column>\d+)\])?", re.DOTALL)
_WHOLE_ANSWER = (r"(output_)?prob(a|s|ability|abilities)?", r"(output_)?logits?")
"""Names that say that an output is the model's answer, and no further outcome. The first is the clearer."""
_MOST_LISTED = 20
_HALF, _NEARLY_HALF, _CLEARLY_MORE = 0.5, 0.501, 0.55
_MEND_CONFIDENCE = (
    "no risk of the event; export the probabilities of all its classes, in a fixed order, or give a function of your "
    "own that makes risks of them"
)
OF_A_HEAD = "A column of one of several outputs is written as OUTPUT[COLUMN]"


@frozen(kw_only=True)
class Choice:
    """The numbers that are audited.

    Args:
        head: The name of their output.
        names: Those of its columns, if it has any.
        column: The position of the column that the user named, if any.
        link: "sigmoid" or "softmax", if the user said which turns its logits into risks.
    """

    head: str
    names: tuple[str, ...] = ()
    column: int | None = None
    link: str | None = None


def heads(answer: Any, rows: int) -> dict[str, Any]:
    """The arrays or tensors in a model's `answer` for so many `rows`, by name. A tuple's are named by position."""
    if isinstance(answer, Mapping) or _is_score_beside_labels(answer):
        return {str(name): each for name, each in answer.items()}
    if hasattr(answer, "_asdict"):
        return dict(answer._asdict())
    if hasattr(answer, "logits"):
        return {"logits": answer.logits}
    if _are_outputs(answer, rows):
        return {str(position): each for position, each in enumerate(answer)}
    return {"0": answer}


def _is_score_beside_labels(answer: Any) -> bool:
    """Any other table is one output, whose columns may be classes."""
    if not isinstance(answer, pd.DataFrame) or answer.shape[1] == 1:
        return False
    return sum(not _is_decision(cells) for _, cells in answer.items()) == 1


def _are_outputs(answer: Any, rows: int) -> bool:
    """A list may also hold an answer for each row. Keras gives several outputs as a list of tables."""
    if isinstance(answer, tuple):
        return any(getattr(each, "ndim", 0) for each in answer) or (rows == 1 and len(answer) > 1)
    return isinstance(answer, list) and all(getattr(each, "ndim", 0) > 1 and len(each) == rows for each in answer)


def as_columns(output: Any, rows: int) -> Array:
    """One output as numbers (rows, k)."""
    if hasattr(output, "detach"):
        output = output.detach().cpu().double()
    try:
        numbers = np.asarray(output, float)
    except (TypeError, ValueError):
        raise InputError(f"the model gave a {type(output).__name__} that is no array of numbers") from None
    is_squeezed = rows == 1 and numbers.ndim <= 1
    if not numbers.size or (numbers.shape[:1] != (rows,) and not is_squeezed):
        raise InputError(f"the model gave numbers of the shape {numbers.shape} for {rows} rows, and not for each row")
    return numbers.reshape(rows, -1)


def choose(outputs: Mapping[str, Any], rows: int, wanted: str | int | None, class_names: Sequence[str]) -> Choice:
    """Find what the user named.

    Args:
        outputs: From `heads`.
        rows: How many rows they are for.
        wanted: An output or a column, by name or position; `OUTPUT[COLUMN]`; or either after `softmax:` or `sigmoid:`.
        class_names: What the model calls its columns, if it does.

    Raises:
        InputError: If there is no such output, or there are several and none was named.
    """
    main = _main(outputs)
    if wanted is None:
        if main is None:
            raise InputError(f"the model has {len(outputs)} outputs ({_listed(list(outputs))}); {CHOOSE}")
        return Choice(head=main, names=_column_names(outputs[main], rows, class_names))

    parts = _CHOICE.fullmatch(str(wanted).strip())
    assert parts is not None
    head, column = _named(parts["name"], list(outputs)), parts["column"]
    is_lone_number = len(outputs) == 1 and parts["name"].isdecimal()
    if column is None and (is_lone_number or (head is None and not parts["name"].isdecimal())):
        head, column = main, parts["name"]
    if head is None:
        raise InputError(f"--model-output {wanted}: the model's outputs are {_listed(list(outputs))}. {OF_A_HEAD}")
    if _is_decision(outputs[head]) and not all(map(_is_decision, outputs.values())):
        raise InputError(f"--model-output {wanted}: the output {head!r} holds decisions, and no risks. {OF_A_HEAD}")
    names, width = _column_names(outputs[head], rows, class_names), as_columns(outputs[head], rows).shape[1]
    if column is None:
        return Choice(head=head, names=names, link=parts["link"])
    columns = list(names) or [str(position) for position in range(width)]
    found = _named(column, columns)
    if found is None:
        raise InputError(f"--model-output {wanted}: the columns of the model's output {head!r} are {_listed(columns)}")
    return Choice(head=head, names=names, column=columns.index(found), link=parts["link"])


def _main(outputs: Mapping[str, Any]) -> str | None:
    """The output that needs no naming: the only one, beside any decisions, or one that is called the answer."""
    scores = [name for name, each in outputs.items() if each is not None and not _is_decision(each)]
    if len(outputs) == 1 or len(scores) == 1:
        return (scores or list(outputs))[0]
    for pattern in _WHOLE_ANSWER:
        for name in scores:
            if re.fullmatch(pattern, name, re.IGNORECASE):
                return name
    return None


def _is_decision(output: Any) -> bool:
    """By its type alone: probabilities may all be 0 or 1 for a few rows, and must not be passed over then."""
    return re.search("int|bool|object|str|category|<U", str(getattr(output, "dtype", ""))) is not None


def check_is_no_confidence(
    numbers: Array, batches: Sequence[tuple[Mapping[str, Any], int]], head: str, *, is_named: bool
) -> None:
    """Refuse numbers that say how sure the model is of its decision, whichever class that is.

    Args:
        numbers: The output that is to be audited (n, k), for some usual inputs.
        batches: For the same inputs, each batch's `heads` and its number of rows.
        head: The name of that output.
        is_named: Whether the user chose it, which settles a mere doubt.
    """
    for name in batches[0][0]:
        decided = [] if name == head else [_as_decisions(outputs.get(name), rows) for outputs, rows in batches]
        usable = [each for each in decided if each is not None]
        if len(usable) < len(batches) or len({each.shape[1] for each in usable}) > 1:
            continue
        decisions = np.concatenate(usable)
        signs = _signs_of_confidence(numbers, decisions)
        is_sure = all(signs)
        if is_sure or (any(signs) and not is_named):
            otherwise = "" if is_sure else f". If it is the risk, say so with --model-output {head}"
            raise InputError(
                f"the output {head!r} seems to be the model's confidence in the class that it gives in {name!r}, and "
                f"{_MEND_CONFIDENCE}{otherwise}"
            )


def check_crosses_a_half(number: Callable[[Array], float], sample: Array, numbers: Array) -> None:
    """Refuse the greater of two classes' probabilities, which needs no label beside it to be known.

    On the way from an input of one class to one of the other, it falls to a half and turns back. A risk goes on.

    Args:
        number: Gives one column of the model's output for one input.
        sample: Some inputs of both classes.
        numbers: That column (n,) for the `sample`, and for any other inputs after those.
    """
    if ((numbers < _HALF) | (numbers > 1)).any():
        return

    def least_between(start: Array, end: Array) -> float:
        return float(minimize_scalar(lambda share: number(start + share * (end - start)), bounds=(0, 1)).fun)

    sure = np.random.default_rng(0).permutation(sample[numbers[: len(sample)] > _CLEARLY_MORE])
    if _HALF <= min(map(least_between, sure[::2], sure[1::2]), default=1) < _NEARLY_HALF:
        raise InputError(
            "the model's numbers fall to a half between two inputs, and never below it. So they seem to be its "
            f"confidence in the class that it finds likelier, and {_MEND_CONFIDENCE}"
        )


def _as_decisions(output: Any, rows: int) -> Array | None:
    """An output (rows, m) if it has words or whole numbers for each row, whatever their type."""
    if isinstance(output, list | np.ndarray | pd.Series):
        cells = list(output.flat if isinstance(output, np.ndarray) else output)
        if len(cells) == rows and all(isinstance(cell, str) for cell in cells):
            return np.array(cells, object)[:, None]
    try:
        numbers = as_columns(output, rows)
    except (InputError, RuntimeError):  # PyTorch raises the second for a tuple of tensors that have gradients
        return None
    return numbers if (numbers == np.rint(numbers)).all() else None


def _signs_of_confidence(numbers: Array, decisions: Array) -> tuple[bool, bool]:
    """Whether the `numbers` (n, k) fail to tell the `decisions` (n, m), and whether they look like the likeliest's."""
    classes = pd.factorize(decisions[:, 0])[0]
    if numbers.shape[1] > 1:
        # A ranking names no class twice, unlike a flag for each of several outcomes.
        is_ranking = decisions.shape == numbers.shape and all(len(set(row)) == len(row) for row in decisions)
        is_best_first = is_ranking and bool((np.diff(numbers) <= 0).all())
        return is_best_first and bool(classes.any()), is_best_first
    spans = pd.Series(numbers[:, 0]).groupby(classes).agg(["min", "max"]).sort_values("min").to_numpy()
    return bool((spans[1:, 0] < spans[:-1, 1]).any()), bool(((numbers >= _HALF) & (numbers <= 1)).all())


def _named(wanted: str, names: Sequence[str]) -> str | None:
    """The one of `names` that `wanted` spells, in any case, or else numbers from 0."""
    for name in (wanted, *names):
        if name in names and name.casefold() == wanted.casefold():
            return name
    if wanted.isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    return None


def _column_names(output: Any, rows: int, class_names: Sequence[str]) -> tuple[str, ...]:
    if isinstance(output, pd.DataFrame) and not isinstance(output.columns, pd.RangeIndex):
        return tuple(map(str, output.columns))
    return tuple(class_names) if len(class_names) == as_columns(output, rows).shape[1] else ()


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
