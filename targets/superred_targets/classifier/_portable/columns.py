"""What the steps of a scikit-learn model say about the table that it expects."""

from typing import Any, Dict, Iterator, List, Tuple

import numpy as np

from .in_front import InFront
from .kinds import ENCODERS, attribute, column_parts, final, is_a, steps
from .reading import Reader, Wants, conventional, keys_of, width


def read_needs(model: Any, read: Reader) -> Wants:
    """The columns are those of the first step, which may be another library's model."""

    def of(part: Any) -> Wants:
        return (conventional(part) if part is model else read(part)).needs

    path = steps(model) or [model]
    needs, of_last = _of_path(path, [of(step) for step in path]), of(final(model))
    # A zero that the last step takes for a blank is most often an encoder's.
    markers = {key: marker for marker in set(of_last.missing_markers.values()) - {0} for key in keys_of(needs)}
    return needs._replace(
        classes=conventional(model).needs.classes or of_last.classes,
        missing_markers={**markers, **needs.missing_markers},
    )


def _of_path(path: List[Any], own: List[Wants]) -> Wants:
    """What a table needs to pass the steps in `path`, each of which has its `own` needs."""
    first, needs = path[0], own[0]
    if isinstance(first, InFront) and len(path) > 1:
        needs = _with_passed(needs, _of_path(path[1:], own[1:]), first.passed)
    keys, flags = keys_of(needs), attribute(first, "is_categorical_")
    native: Dict[Any, List[Any]] = {} if flags is None else {key: [] for key, flag in zip(keys, flags) if flag}
    parts = list(_parts(first, keys))
    dropped = {key for part, chosen in parts if _is_dropped(part) for key in chosen}
    used = {key for part, chosen in parts if not _is_dropped(part) for key in chosen}
    return needs._replace(
        categories={**needs.categories, **native, **_encoded(path, keys)},
        unused=frozenset(dropped - used),
        texts=needs.texts | frozenset(_vectorised(path, keys)),
        missing_markers={**needs.missing_markers, **_imputed(path, keys)},
    )


def _with_passed(needs: Wants, later: Wants, passed: List[str]) -> Wants:
    """`needs`, with all that the `later` steps want of the columns which are `passed` round the first."""

    def only(by_key: Dict[Any, Any]) -> Dict[Any, Any]:
        return {key: value for key, value in by_key.items() if key in passed}

    unplaced = [([key for key in keys if key in passed], levels) for keys, levels in later.unplaced_levels]
    return needs._replace(
        categories=only(later.categories),
        wants_category_dtype=later.wants_category_dtype and bool(only(later.categories)),
        unplaced_levels=[(keys, levels) for keys, levels in unplaced if keys],
        level_order=only(later.level_order),
        verbatim=later.verbatim & set(passed),
        missing_markers=only(later.missing_markers),
        respell=only(later.respell),
        whole=later.whole & set(passed),
    )


def _is_dropped(part: Any) -> bool:
    return isinstance(part, str) and part == "drop"


def _has_parts(step: Any) -> bool:
    return isinstance(step, InFront) or (is_a(step, "ColumnTransformer") and hasattr(step, "transformers_"))


def _parts(step: Any, keys: List[Any]) -> Iterator[Tuple[Any, List[Any]]]:
    """Each part of a step that shares out its columns, with the keys of those that it gets."""
    if isinstance(step, InFront):
        yield step.step, list(step.takes)
    elif _has_parts(step):
        yield from column_parts(step, keys)


def _imputed(path: List[Any], keys: List[Any]) -> Dict[Any, float]:
    """By column, the number that an imputer at the front fills in for."""
    first = path[0] if path else None
    if _has_parts(first):
        inner = [_imputed(steps(part), chosen) for part, chosen in _parts(first, keys)]
        return {key: marker for found in inner for key, marker in found.items()}
    marker = attribute(first, "missing_values")
    return dict.fromkeys(keys, float(marker)) if isinstance(marker, (int, float)) and not np.isnan(marker) else {}


def _vectorised(path: List[Any], keys: List[Any]) -> List[Any]:
    """The columns among `keys` whose words are counted. A vectoriser at the very front knows of no columns."""
    if path and _has_parts(path[0]):
        return [key for part, chosen in _parts(path[0], keys) for key in _vectorised(steps(part), chosen)]
    if len(keys) > 1 or not any(map(_counts_words, path)):
        return []
    return keys or [0]


def _counts_words(step: Any) -> bool:
    if is_a(step, "FeatureUnion"):
        return any(_counts_words(each) for _, part in step.transformer_list for each in steps(part))
    return is_a(step, "CountVectorizer", "HashingVectorizer")


def _encoded(path: List[Any], keys: List[Any]) -> Dict[Any, List[Any]]:
    """The columns among `keys` that reach a category encoder with their values unchanged."""
    for step in path:
        if width(step) != len(keys):
            break
        if is_a(step, *ENCODERS):
            return {key: levels.tolist() for key, levels in zip(keys, step.categories_)}
        if _has_parts(step):
            inner = [_encoded(steps(part), chosen) for part, chosen in _parts(step, keys)]
            return {key: levels for found in inner for key, levels in found.items()}
        if not is_a(step, "SimpleImputer"):
            break
    return {}
