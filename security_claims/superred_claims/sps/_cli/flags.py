"""A request's options as flags."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from superred.command import Once
from superred_claims.sps._request.option import For, Option
from superred_claims.sps._request.request import OPTIONS, PARTS
from superred_claims.sps._request.values import SWITCH, as_chosen

# A command may have a --json or a --timeout of its own, which is not the request's.
_PREFIX = "request."


def add_options(parser: ArgumentParser, subjects: For, unlisted: Collection[str] = ()) -> None:
    """The flags that apply to these `subjects`, by part; and the `unlisted`, which are there only to be explained."""
    for name, part in PARTS.items():
        add = parser.add_argument_group(part.__doc__.lower().replace("url", "URL")).add_argument
        for option in OPTIONS.values():
            if option.part == name and option.applies & subjects and option.name not in unlisted:
                add_option(add, option)
    for name in unlisted:
        add_option(parser.add_argument, OPTIONS[name], help=SUPPRESS)


def add_option(add: Callable[..., object], option: Option, help: str | None = None) -> None:
    dest = _PREFIX + option.name
    choices = f": {', '.join(option.kind.choices)}" if option.kind.choices else ""
    help = help or option.help + choices
    if option.name == "model":
        add(dest, nargs="?", metavar=option.metavar, help=help)
    elif option.kind is SWITCH:
        add(option.flag, dest=dest, action="store_true", help=help)
    elif option.kind.repeats:
        add(option.flag, dest=dest, action="append", metavar=option.metavar, help=help)
    elif option.kind.choices:
        spelt = partial(as_chosen, option.kind.choices)
        add(option.flag, dest=dest, type=spelt, choices=option.kind.choices, metavar=option.metavar, help=help)
    else:
        is_read = option.is_input or option.name == "store"
        add(option.flag, dest=dest, action=Once if is_read else "store", metavar=option.metavar, help=help)


def options_in(args: Namespace) -> dict[str, Any]:
    """The options that were given, as Python values."""
    typed = {name: getattr(args, _PREFIX + name, None) for name in OPTIONS}
    return {name: OPTIONS[name].from_user(text) for name, text in typed.items() if text is not None}
