"""Checking the settings that a user typed, as in a TOML file, against typed attrs classes.

There is one rule for spelling: a key matches whatever its case, and with hyphens or spaces for its underscores.
The keys of a `Mapping` field are the user's own names, such as columns and headers, and stay as they are.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, partial
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import attrs

from superred.errors import InputError

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails

__all__ = ["plain_key", "respelt", "spelt", "structured"]

_T = TypeVar("_T")

_MOST_QUOTED = 60
_ALTERNATIVE = "\0"  # marks the steps of an error's path that are a union's members, and no keys
_ALLOWED = {
    "bool_type": "true or false",
    "dict_type": "a table",
    "float_type": "a number",
    "int_type": "a whole number",
    "list_type": "a list",
    "path_type": "a path in quotes",
    "string_type": "text in quotes",
    "tuple_type": "a list",
}


class _StrangeKeyError(InputError):
    """A key that is like no known one. It may be the rest of a name, since TOML parts `a.b` at the dot."""


def respelt(table: Mapping[str, Any], keys: Iterable[str], where: object = "") -> dict[str, Any]:
    """As `spelt`, for a `table` that may have more than `keys`. Those stay as they are. Errors name `where`."""
    proper = {plain_key(key): key for key in keys}
    typed: dict[str, str] = {}
    for key in table:
        name = proper.get(plain_key(key), key)
        if name in typed:
            raise InputError(_at(where, f"the key {name} is given twice, as {typed[name]!r} and {key!r}"))
        typed[name] = key
    return {name: table[key] for name, key in typed.items()}


def spelt(table: Mapping[str, Any], keys: Iterable[str], where: object = "") -> dict[str, Any]:
    """`table` with each key spelt as in `keys`. An unknown key, or one given twice, is an `InputError`.

    Args:
        table: What the user typed. Its values are left alone.
        keys: The keys that it may have.
        where: What an error begins with, such as the file's name.
    """
    keys = list(keys)
    known = respelt(table, keys, where)
    for key in known:
        if key not in keys:
            raise _unknown(key, keys, where)
    return known


def structured(cls: type[_T], table: object, where: object = "") -> _T:
    """An instance of `cls` from `table`. An `InputError` names the key, what is allowed and what came.

    Args:
        cls: An attrs class. Its annotations say what each key takes: further attrs classes, lists, mappings, unions,
            `Literal`, `Path`, and limits in `Annotated`, as pydantic reads them. Text is never taken for a number.
            A field with a converter takes what the converter's annotation says.
        table: What the user typed. At every depth its keys are matched as by `spelt`.
        where: What an error begins with, such as the file's name.

    Examples:
        >>> import attrs
        >>> from superred.settings import structured
        >>> @attrs.frozen
        ... class Attack:
        ...     max_turns: int = 5
        >>> structured(Attack, {"Max-Turns": 3})
        Attack(max_turns=3)
    """
    from pydantic import ValidationError

    try:
        made: _T = _validator(cls).validate_python(table)  # type: ignore[arg-type]
    except ValidationError as error:
        raise InputError(_at(where, _explained(error.errors()))) from None
    except RecursionError:
        raise InputError(_at(where, "it is nested too deeply")) from None
    return made


def plain_key(key: str) -> str:
    """What all spellings of `key` share."""
    return re.sub(r"[\s_-]+", "_", str(key).strip()).casefold()


def _at(where: object, cause: object) -> str:
    return f"{where}: {cause}" if where else str(cause)


def _unknown(key: str, keys: Sequence[str], where: object) -> InputError:
    proper = {plain_key(each): each for each in keys}
    close = get_close_matches(plain_key(key), proper, 1)
    if close:
        return InputError(_at(where, f"unknown key {key!r}; did you mean {proper[close[0]]!r}?"))
    return _StrangeKeyError(_at(where, f"unknown key {key!r}; the keys are {', '.join(keys) or 'none'}"))


@cache
def _validator(cls: type) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(_declared(cls))


def _declared(kind: Any) -> Any:
    """The type that pydantic checks in the place of `kind`. It knows no attrs class, and would take "3" for 3."""
    from pydantic import Strict, Tag

    origin, parts = get_origin(kind), get_args(kind)
    if kind in (bool, int, float, str):
        return Annotated[kind, Strict()]
    if origin is None:
        return _table(kind) if attrs.has(kind) else kind
    if origin is Literal:
        return kind
    if origin is Annotated:
        return Annotated[_declared(parts[0]), *parts[1:]]
    if origin in (Union, UnionType):
        members = [Annotated[_declared(part), Tag(_ALTERNATIVE)] for part in parts if part is not NoneType]
        return Union[*members, None] if NoneType in parts else Union[*members]
    concrete: Any = {Iterable: list, Sequence: list, Mapping: dict}.get(origin, origin)
    return concrete[tuple(map(_declared, parts))]


def _table(cls: Any) -> Any:
    from pydantic import AfterValidator, BeforeValidator
    from typing_extensions import TypedDict  # pydantic refuses Python 3.11's own

    hints, keys = get_type_hints(cls, include_extras=True), {}
    for field in attrs.fields(cls):
        if field.init:
            kind = _declared(_taken_by(field.converter) or hints[field.name])
            keys[field.alias] = Required[kind] if field.default is attrs.NOTHING else kind
    table = TypedDict(cls.__name__, keys, total=False)  # type: ignore[misc]
    return Annotated[table, BeforeValidator(partial(_keys, list(keys))), AfterValidator(lambda given: cls(**given))]


def _taken_by(converter: object) -> Any:
    if not inspect.isfunction(converter):
        return None
    parameter = next(iter(inspect.signature(converter).parameters))
    return get_type_hints(converter, include_extras=True).get(parameter)


def _keys(keys: Sequence[str], given: object) -> object:
    return spelt(given, keys) if isinstance(given, Mapping) else given


def _place(fault: ErrorDetails) -> str:
    """The dotted key at fault, with a list's items counted from 1."""
    place = ""
    for step in fault["loc"]:
        if isinstance(step, int):
            place += f"[{step + 1}]"
        elif step != _ALTERNATIVE:
            place += f".{step}" if re.fullmatch(r"[\w-]+", step) else f'."{step}"'
    return place.removeprefix(".")


def _explained(faults: Sequence[ErrorDetails]) -> str:
    """The first key's fault. Each member of a union has one, and the member that got furthest is what was meant."""
    first = _place(faults[0])
    within = [each for each in faults if re.match(rf"{re.escape(first)}($|[.\[])", _place(each))] or faults
    fault = max(within, key=lambda each: (_place(each) != first, each["type"] not in _ALLOWED))
    place = _place(fault)
    if fault["type"] == "value_error":
        cause = fault["ctx"]["error"]
        if isinstance(cause, _StrangeKeyError) and "." in place:
            return f"{place}: {cause}; a name that has a dot needs quotes"
        return _at(place, cause)
    if fault["type"] == "missing":
        return f"{place} is missing"
    allowed = _allowed(fault)
    if fault["type"] in _ALLOWED:
        allowed = " or ".join(dict.fromkeys(_allowed(each) for each in within if _place(each) == place))
    if fault["type"] in ("float_type", "int_type") and isinstance(fault["input"], str):
        allowed += ", without quotes or a unit"
    return f"{place or 'it'} must be {allowed}; got {_quoted(fault['input'])}"


def _allowed(fault: ErrorDetails) -> str:
    limits = fault.get("ctx", {})
    if "min_length" in limits:
        return f"at least {limits['min_length']} long"
    if "max_length" in limits:
        return f"at most {limits['max_length']} long"
    return _ALLOWED.get(fault["type"]) or fault["msg"].removeprefix("Input should be ")


def _quoted(value: object) -> str:
    """A table or a list is not quoted, since it may hold a key to a service."""
    if isinstance(value, Mapping):
        return "a table" if value else "an empty table"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return f"{value!r:.{_MOST_QUOTED}}"
