"""One way to ask any fitted model for its predictions."""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.pipeline import Pipeline

from superred import InputError
from superred.errors import ConfidentialError, describe
from superred.typing import Array
from superred_targets.classifier._columns import Columns
from superred_targets.classifier._levels import listed_levels, with_categories
from superred_targets.classifier._outputs import CHOOSE, PLAIN_CLASSES, check_one_outcome, in_class_order
from superred_targets.classifier._own_code import has_own_code, own_code
from superred_targets.classifier._portable.stored_rows import Found, parts_of
from superred_targets.classifier._quick import quick, quick_on_rows
from superred_targets.classifier._quick.spot_check import SpotCheck
from superred_targets.classifier._threads import is_from_library, one_thread
from superred_targets.classifier.adapters import Adapted, Unavailable, adapt
from superred_targets.classifier.adapters._interface import row_finder

_SAMPLE, _BETWEEN = 2000, 500
_TIE = 1e-6
_NOT_SHOWN = "whose message is not shown, since it may quote"
_MOST_LEVELS = 20  # a column of more may hold short notes, or names
_FEWEST_QUOTED = 11  # rows with one level
_WORDS = re.compile(r"\w{2,}|[^\W\da-z_]").findall
# A transformer's memory grows with the notes in a call.
_NOTES_PER_CALL, _NOTES_PER_LIBRARY_CALL = 64, 2000
_TRIAL_NOTES = ("The patient feels well today.", "She was seen in the clinic for pain in the chest.")
_TEXT_FORMS: dict[str, Callable[[Any], Any]] = {"list": list, "series": lambda notes: pd.Series(notes, dtype=object)}
_ROWS_PER_WIDE_CALL, _CELLS_PER_CALL, _MOST_CELLS = 5000, 2_000_000, 16_000_000


class _Lock:
    """Keeps concurrent tasks from calling a model at once, which few models allow. A copy starts unlocked."""

    def __init__(self) -> None:
        self.held = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Lock, ()


@frozen(eq=False, kw_only=True)
class Classifier:
    """A fitted binary `model` that answers for float rows (n, d) laid out as `columns`.

    `event` is the position of the event among the model's two classes, and `named` says whether the model gets
    a DataFrame or an array. It predicts the event from a risk of `threshold` up; without one, the likelier class,
    or what its own `predict` says if `own_rule` is set.
    """

    model: Any
    columns: Columns
    named: bool
    event: int = 1
    threshold: float | None = None
    own_rule: bool = False
    labels: tuple[Any, ...] = ()
    """The table's other label and its event, by which an answer with named columns is read."""
    whole: tuple[int, ...] = ()
    """The positions of the columns that the model takes as integers."""
    text_form: str | None = None
    """If the model takes one column of text in the place of a table: whether as a "list" or as a "series"."""
    _lock: _Lock = field(init=False, factory=_Lock, repr=False)
    _spot_check: SpotCheck | None = field(init=False, default=None, repr=False)

    @classmethod
    def of(
        cls,
        model: Any,
        table: Any,
        *,
        event: int = 1,
        threshold: float | None = None,
        markers: Mapping[Hashable, float] | None = None,
        labels: Sequence[Any] = (),
        texts: Collection[Hashable] = (),
    ) -> Classifier:
        """Wrap `model`, given a DataFrame or array of the columns that it takes, with every level of each category.

        `markers` are, by column, the numbers in `table` that are blanks, and that the model is to get as they are.
        `texts` are the columns of free text. `event`, `threshold` and `labels` are the fields of those names.
        """
        adapted = adapt(model)
        wants = adapted.needs
        frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=wants.names).infer_objects()
        keys = range(frame.shape[1]) if wants.names is None else frame.columns
        categories = [name for name, key in zip(frame.columns, keys, strict=True) if key in wants.categories]
        named = wants.names is not None or (wants.width is None and isinstance(table, pd.DataFrame))
        # A model that saw no names may still have seen categories, which only a DataFrame carries.
        named |= bool(wants.unplaced_levels) or (wants.wants_category_dtype and any(wants.categories.values()))
        if named:
            frame = with_categories(frame, wants)
        columns = Columns(frame, categories, markers, texts)
        plain = cls(model=model, columns=columns, named=named, event=event, threshold=threshold, labels=tuple(labels))
        plain = evolve(plain, whole=tuple(index for index, key in enumerate(keys) if key in wants.whole))
        for index in plain.whole:
            _check_whole(frame.iloc[:, index])
        if texts:
            plain = plain._in_its_text_form(frame)
        if threshold is not None or wants.classes is None or adapted.predict is None:
            return plain
        ruled = evolve(plain, own_rule=True)
        if adapted.own_rule or plain.cut != _half(event):
            return ruled
        if _predicts_the_likelier_class(model):
            return plain
        # The user's own class can overrule its probabilities without a word.
        sample = columns.encode(frame.iloc[:: max(1, len(frame) // _SAMPLE)])
        decided = plain.predict(sample)[0]
        if not np.array_equal(decided, ruled._own_labels(sample)):
            return ruled
        return ruled if plain._is_overruled_between(sample[decided == 0], sample[decided == 1]) else plain

    def _in_its_text_form(self, frame: pd.DataFrame) -> Classifier:
        """Nothing but a trial shows whether a function takes a table or the notes alone.

        The trial's notes are made up, so that the model's own message can be shown if it fails.
        """
        count = frame.shape[1] + 2  # a model that takes a table for a list of notes answers for each column
        trial = frame.iloc[np.arange(count) % len(frame)].reset_index(drop=True)
        for name in self.columns.texts:
            trial[name] = np.resize(np.array(_TRIAL_NOTES, object), count)
        adapted, as_levels = self.adapted, Columns(trial, self.columns.texts)
        may_be_alone = frame.shape[1] == 1 and adapted.needs.names is None and adapted.quota is None
        refusals = {}
        for form in ("list", None, "series") if may_be_alone else (None,):
            try:
                evolve(self, columns=as_levels, text_form=form).risk(as_levels.encode(trial))
            except InputError as error:
                refusals[form] = error
            else:
                return evolve(self, text_form=form)
        if self._answers_for(frame[:count]):
            raise InputError(
                f"the model takes the table's own text in {', '.join(map(repr, self.columns.texts))}, but no made-up "
                "note. If that is a category, give --text none, or name only the columns of notes with --text"
            )
        if len(set(map(str, refusals.values()))) == 1:
            raise refusals[None]
        raise InputError(f"given a list of notes, {refusals['list']}. Given a table of them, {refusals[None]}")

    def _answers_for(self, table: pd.DataFrame) -> bool:
        try:
            self.risk(self.columns.encode(table))
        except InputError:
            return False
        return True

    def _is_overruled_between(self, low: Array, high: Array) -> bool:
        """Whether `predict` has another boundary, on the way from rows `low` to rows `high`, where no row may lie."""
        if not len(low) or not len(high):
            return False
        rng = np.random.default_rng(0)
        low, high, share = rng.choice(low, _BETWEEN), rng.choice(high, _BETWEEN), rng.random((_BETWEEN, 1))
        rows = low + share * (high - low)
        is_count = (low % 1 == 0).all(axis=0) & (high % 1 == 0).all(axis=0)
        rows[:, is_count] = np.rint(rows[:, is_count])
        rows = np.where(self.columns.categorical | np.isnan(rows), np.where(share < 0.5, low, high), rows)
        try:
            (decided, risk), own = self.predict(rows), self._own_labels(rows)
        except InputError:  # it need not take rows that were made up
            return False
        return bool(((decided != own) & (np.abs(risk - 0.5) > _TIE)).any())

    @cached_property
    def adapted(self) -> Adapted:
        """The model as its adapter sees it."""
        return adapt(self.model)

    def quickened(self) -> Classifier:
        """A classifier with the same answers that costs less a call. It takes turns at the model with this one."""
        if self.columns.texts:
            return self
        on_rows = quick_on_rows(self.model, self.columns) if self.named and self.from_library else None
        if on_rows is None:
            faster = quick(self.model)
            if faster is self.model:
                return self
            twin = evolve(self, model=faster)
        else:
            doubles = Columns(pd.DataFrame(columns=self.columns.names, dtype=float))
            twin = evolve(self, model=on_rows, columns=doubles, named=False)
        object.__setattr__(twin, "_lock", self._lock)
        object.__setattr__(twin, "_spot_check", SpotCheck(self.risk))
        return twin

    def with_notes(self, table: pd.DataFrame) -> Classifier:
        """A classifier that can `encode` this table of its columns, whatever the notes in it say."""
        if not self.columns.texts:
            return self
        twin = evolve(self, columns=self.columns.with_notes(table))
        object.__setattr__(twin, "_lock", self._lock)
        return twin

    @property
    def parts(self) -> list[Any]:
        """Every object that the model holds in this process, at any depth."""
        return [] if self.adapted.elsewhere else parts_of(self.model)

    @property
    def from_library(self) -> bool:
        """Whether the model is scikit-learn's, XGBoost's or LightGBM's, so that a copy elsewhere does just the same."""
        return is_from_library(self.model) and not self.adapted.elsewhere

    @cached_property
    def has_own_code(self) -> bool:
        """Whether any part of the model, such as a step in a pipeline, is a class or function of the user's."""
        return has_own_code(self.model)

    def fitting(self) -> AbstractContextManager[None]:
        """Around the fit of a copy. A library's may take longer than one call of the user's own code may."""
        return own_code() if self.has_own_code else nullcontext()

    def on_one_thread(self) -> AbstractContextManager[Any]:
        """Within this, the numerical libraries use one thread if the model is `from_library`."""
        return one_thread(self.model)

    def encode(self, table: pd.DataFrame) -> Array:
        """The rows (n, d) of a DataFrame of the model's columns, however it spells their levels."""
        return self.columns.encode(with_categories(table, self.adapted.needs) if self.named else table)

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """The predicted labels (n,), 1 for the event, and the event's probability (n,)."""
        risk = self.risk(rows)
        return (self._own_labels(rows) if self.own_rule else (risk >= self.cut).astype(np.int64)), risk

    @property
    def cut(self) -> float:
        """The lowest risk at which the event is predicted; a half, if the model's `own_rule` is no such cut."""
        if self.threshold is not None:
            return self.threshold
        own = None if self.adapted.cut is None else self.adapted.cut(self.event)
        return _half(self.event) if own is None else own

    @property
    def has_cut(self) -> bool:
        """Whether the decisions come from `cut`, and not from an `own_rule` that is no known cut on the risk."""
        return not self.own_rule or (self.adapted.cut is not None and self.adapted.cut(self.event) is not None)

    @property
    def find_rows(self) -> Callable[[Any, Array], Found] | str:
        """The search for rows inside the model, given a `table` and its rows (n, d); or why there is none."""
        return row_finder(self.model, self.adapted)

    @property
    def probabilities(self) -> Callable[[Any], Any]:
        """The model's own function from a table to one or two probabilities a row."""
        if isinstance(self.adapted.probabilities, str):
            raise InputError(self.adapted.probabilities)
        return self.adapted.probabilities

    def risk(self, rows: Array) -> Array:
        """The event's probability, as (n,)."""
        return self._risk(rows) if self._spot_check is None else self._spot_check.risk(self._risk, rows)

    def _risk(self, rows: Array) -> Array:
        ask, labels = self.probabilities, self.labels if self.event == 1 else self.labels[::-1]
        orders = [labels, self.adapted.needs.classes or (), *PLAIN_CLASSES]
        answer = self._ask(lambda table: in_class_order(ask(table), orders), rows)
        if answer.dtype.kind not in "biuf" or answer.shape[1:] not in ((), (1,), (2,)):
            advice = f"; {CHOOSE}" if answer.dtype.kind in "biuf" and answer.ndim == 2 else ""
            raise InputError(
                "the model must give one or two probabilities a row; "
                f"it gave {answer.dtype} of shape {answer.shape}{advice}"
            )
        answer = answer.astype(float).reshape(len(rows), -1)
        if bad := int(np.isnan(answer).any(axis=1).sum()):
            raise InputError(f"the model predicts NaN for {bad} of {len(rows)} rows")
        if answer.min() < -1e-6 or answer.max() > 1 + 1e-6:
            span, advice = f"{answer.min():g} to {answer.max():g}", f"; {CHOOSE}" if answer.shape[1] > 1 else ""
            raise InputError(f"the model gives no probabilities: its outputs span {span}{advice}")
        check_one_outcome(answer)
        if answer.shape[1] == 1:
            answer = np.hstack([1 - answer, answer])
        return np.asarray(answer[:, self.event].clip(0, 1))

    def scores(self, rows: Array) -> Array:
        """The model's score in its own units, as (n,)."""
        if self.adapted.scores is None:
            raise InputError("the model gives no score")
        return self._ask(self.adapted.scores, rows).astype(float)

    def _listed_levels(self, rows: Array) -> dict[Hashable, list[Any]]:
        """By name, the levels that the model lists. LightGBM's go to the columns whose cells in `rows` fit them."""
        return listed_levels(self.columns.decode(rows), self.adapted.needs)

    def table(self, rows: Array) -> Any:
        """`rows` in the form that the model takes. A move of a column that it takes as integers is rounded."""
        if self.text_form is not None:
            return _TEXT_FORMS[self.text_form](self.columns.decode(rows).iloc[:, 0])
        if self.whole:
            rows = rows.copy()
            rows[:, self.whole] = np.rint(rows[:, self.whole])
        return self.columns.decode(rows) if self.named else self.columns.decode_array(rows)

    def _own_labels(self, rows: Array) -> Array:
        predict, classes = self.adapted.predict, self.adapted.needs.classes
        if predict is None or classes is None:
            raise InputError("the model has no rule of its own: it names no classes, or has no predict")
        return np.asarray(self._ask(predict, rows).ravel() == classes[self.event], np.int64)

    def _cause(self, error: Exception, rows: Array) -> str:
        """Of the model's `error` for these `rows`, with advice."""
        wants, columns = self.adapted.needs, self.columns
        cause = describe(error, 400)
        if quoted := self._private_in(cause, rows):
            cause = f"it raised {type(error).__name__}, {_NOT_SHOWN} {quoted}"
        text = [
            repr(name)
            for index, name in enumerate(columns.names)
            if columns.categorical[index]
            and not {name, index} & (wants.categories.keys() | wants.unused)
            and any(isinstance(level, str) for level in columns.levels(name))
        ]
        if columns.texts or not text:
            return cause
        return (
            f"{cause}. The table has text in {', '.join(text[:5])}: if the model takes numbers there, "
            "give its encoder with --preprocess, or encode them as in training"
        )

    def _private_in(self, message: str, rows: Array) -> str | None:
        """What a `message` about `rows` may quote: a note, or an unlisted level that is rare or one of many."""
        if self.columns.texts:
            return "a note"
        columns, listed, said = self.columns, self.adapted.needs.categories, set(_WORDS(message.casefold()))
        for index, name in enumerate(columns.names):
            if not columns.categorical[index]:
                continue
            levels, known = columns.levels(name), set(listed.get(name, listed.get(index, ())))
            counts = Counter(rows[:, index].tolist())
            for code, level in enumerate(levels):
                is_common = counts[code] >= _FEWEST_QUOTED and len(levels) <= _MOST_LEVELS
                if level in known or is_common or level in _TRIAL_NOTES:
                    continue
                words = set(_WORDS(str(level).casefold()))
                # Most messages share an "of" or a "not" with some diagnosis, but "well" may be a whole note.
                if said & (words - ENGLISH_STOP_WORDS or words):
                    return f"a level that the model never saw, in column {name!r}" if known else f"column {name!r}"
        return None

    @property
    def _rows_per_call(self) -> int:
        """A call has a fixed cost for each column, so those of a wide table hold more cells."""
        if self.columns.texts:
            is_cheap = self.from_library or self.adapted.quota is not None
            return _NOTES_PER_LIBRARY_CALL if is_cheap else _NOTES_PER_CALL
        width = len(self.columns.names)
        return max(1, _CELLS_PER_CALL // width, min(_ROWS_PER_WIDE_CALL, _MOST_CELLS // width))

    def _ask(self, method: Callable[[Any], Any], rows: Array) -> Array:
        size = self._rows_per_call
        answers = []
        for start in range(0, len(rows), size):
            table = self.table(rows[start : start + size])
            try:
                with self._lock.held, one_thread(self.model, "openmp"), own_code():
                    answer = np.atleast_1d(np.asarray(method(table)))
            except Unavailable as error:
                kind = str(error).partition(": ")[0]  # a model in another process is quoted after its exception's name
                if kind.isidentifier() and kind != "MemoryError" and (quoted := self._private_in(str(error), rows)):
                    raise Unavailable(f"the model raised {kind}, {_NOT_SHOWN} {quoted}") from None
                raise
            except Exception as error:
                raise ConfidentialError("the model cannot predict on this table", self._cause(error, rows)) from error
            if len(answer) != len(table):
                # To a function that takes a list of notes, a table is the list of its columns' names.
                may_take_notes = len(answer) == len(self.columns.names) and not self.columns.texts
                advice = "; if it takes a list of notes, name their column with --text" if may_take_notes else ""
                raise InputError(f"the model gave {len(answer)} predictions for {len(table)} rows{advice}")
            answers.append(answer)
        return np.concatenate(answers)


def _predicts_the_likelier_class(model: Any) -> bool:
    """Whether that is sure without a trial, which is slow for many folds. A forest's ties may round either way."""
    if type(model) not in (Pipeline, CalibratedClassifierCV) or {"predict", "predict_proba"} & vars(model).keys():
        return False
    return _predicts_the_likelier_class(model[-1]) if type(model) is Pipeline else bool(model.method == "sigmoid")


def _half(event: int) -> float:
    """scikit-learn and XGBoost give a tie to the first class."""
    return float(np.nextafter(0.5, 1)) if event == 1 else 0.5


def _check_whole(cells: pd.Series) -> None:
    if pd.api.types.is_any_real_numeric_dtype(cells.dtype) and (count := int((cells.dropna() % 1 != 0).sum())):
        raise InputError(
            f"the model takes column {cells.name!r} as integers, and {count:,} of its cells have a fraction; "
            "round them as your system does"
        )
