"""Messages are written with flags. They reach a caller with each option as that caller spells it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial, wraps
from inspect import cleandoc, signature
from typing import ParamSpec, TypeVar

from superred import InputError
from superred.errors import ConfidentialError
from superred_claims.sps._request.option import For, Option
from superred_claims.sps._request.request import BY_SPELLING, CONSENTS, OPTIONS, PARTS
from superred_claims.sps._request.values import NONE, SWITCH

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

OF_A_SUBJECT = tuple(part for part in PARTS if part not in ("standard", "outputs", "gate"))
"""The parts that say what is audited, and not what is done with it."""

_FLAG = re.compile(r"(?<![\w'\"-])--([a-z]+(?:-[a-z]+)*)(?![\w-])( \w[\w-]*)?")
_BEFORE_A_VALUE = re.compile(rf"\b({'|'.join(BY_SPELLING)})= (?=['\d-])")


def as_keywords(message: str) -> str:
    respelt = _FLAG.sub(partial(_respelt, "{name}=", "{name}=True", '{name}="{value}"'), message)
    return _BEFORE_A_VALUE.sub(r"\1=", respelt)


def as_keys(message: str) -> str:
    def respelt(found: re.Match[str]) -> str:
        if found[1].replace("-", "_") in CONSENTS:
            return found[0]
        return _respelt("`{name}`", "`{name} = true`", '`{name} = "{value}"`', found)

    return _FLAG.sub(respelt, message)


def _respelt(plain: str, switch: str, chosen: str, found: re.Match[str]) -> str:
    name, next_word = found[1].replace("-", "_"), found[2] or ""
    if name not in BY_SPELLING:
        return found[0]
    option = BY_SPELLING[name]
    kind = option.kind
    if next_word.strip() in kind.choices or (option.is_inferred and next_word.strip() == NONE):
        return chosen.format(name=name, value=next_word.strip())
    is_advice = kind is SWITCH and next_word != " is"
    return (switch if is_advice else plain).format(name=name) + next_word


@contextmanager
def _keywords_in_errors() -> Iterator[None]:
    try:
        yield
    except ConfidentialError:
        raise
    except InputError as error:
        error.args = (as_keywords(str(error)),)
        raise


def takes_options(
    subjects: For, parts: Collection[str] = PARTS
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """For a public function whose `**options` are those of these `parts` that apply to these `subjects`.

    It refuses any other keyword, lists them in the docstring, and spells them as keywords in an `InputError`.
    """
    options = [option for option in OPTIONS.values() if option.applies & subjects and option.part in parts]

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        own = signature(function).parameters
        known = [*own, *(spelling for option in options for spelling in option.spellings)]

        @wraps(function)
        def with_options(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            for name in keywords:
                if name not in known:
                    hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(name, known, 1))
                    raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}{hint}")
            with _keywords_in_errors():
                return function(*arguments, **keywords)

        listed = "\n".join(_described(option) for option in options if option.name not in own)
        with_options.__doc__ = f"{cleandoc(function.__doc__ or '')}\n\nOptions:\n{textwrap.indent(listed, '    ')}"
        return with_options

    return decorate


def _described(option: Option) -> str:
    return f"{option.spellings[0]}: {option.help}"
