"""The flags of every command that calls language models."""

from __future__ import annotations

import inspect
import json
import math
import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from superred._version import __version__
from superred.budget import Budget, Spent
from superred.command import Once, add_store
from superred.errors import InputError
from superred.files import read_text
from superred.llm._billing import unpriced
from superred.llm._litellm import NO_KEY as NO_KEY
from superred.llm._litellm import OWN_KEY, LiteLLM
from superred.llm._types import Price
from superred.plugins import load
from superred.secrets import protect_environment, scrub
from superred.session import Optimizer

_SERVER = re.compile(r"@(?=https?://)")
# A URL's user, password and query, any of which may be a key.
_URL_SECRETS = re.compile(r"(https?://)(?:[^/\s]*@)?([^?\s]*)\S*")
_ABOUT_MODELS = f"A NAME is litellm's, or NAME@URL for a server of its own. A server gets the key in {OWN_KEY}."
_MODEL_OPTIONS = ("model", "evaluator")
_OUTPUT_FLAGS = ("json", "html", "export", "store")


def count(text: str) -> int:
    """An argparse type for `text` that is a whole number from 1."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1; got {text!r}")
    return int(text)


def _price(text: str) -> tuple[str, Price]:
    name, _, rates = text.rpartition("=")
    try:
        return name, Price(*map(float, rates.split(",")))
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"expected IN,OUT or NAME=IN,OUT, such as 2.5,10; got {text!r}") from None


def _key(text: str) -> tuple[str, str]:
    name, _, variable = text.rpartition("=")
    # No message repeats the text, which may be the key itself.
    if not name:
        raise ArgumentTypeError("expected NAME=VARIABLE, such as mine=VENDOR_KEY")
    if variable != NO_KEY and not os.environ.get(variable):
        raise ArgumentTypeError(f"for {name}, give the name of an environment variable that is set, or {NO_KEY}")
    return name, variable


def add_model_flags(parser: ArgumentParser) -> None:
    """Add to `parser` the flags for servers, keys, prices and limits."""
    add = parser.add_argument_group("models", _ABOUT_MODELS).add_argument
    add("--api-base", metavar="URL", help="an OpenAI-compatible server, for every model without its own")
    add(
        "--key",
        type=_key,
        action="append",
        default=[],
        metavar="NAME=VARIABLE",
        help=f"the environment variable that has one model's key, or {NO_KEY}",
    )
    add("--max-usd", type=float, metavar="USD", help="the most that the whole run may cost")
    add(
        "--price",
        type=_price,
        action="append",
        default=[],
        metavar="[NAME=]IN,OUT",
        help="USD for a million input and output tokens, for one model or for all",
    )
    add("--max-tokens", type=count, default=4096, metavar="N", help="the longest reply (default: %(default)s)")
    add("--concurrency", type=count, metavar="N", help="tasks at once")
    add("--retries", type=int, default=4, metavar="N", help="for each call (default: %(default)s)")
    add("--timeout", type=float, default=300, metavar="S", help="seconds for each request (default: %(default)s)")
    add_store(parser)


def model_named(text: str, *, api_base: str | None = None, **options: Any) -> LiteLLM:
    """The model that `text` names, as NAME or NAME@URL. A NAME alone is at `api_base`. `options` are `LiteLLM`'s."""
    name, *server = _SERVER.split(text, maxsplit=1)
    return LiteLLM(name, api_base=server[0] if server else api_base, **options)


def model_from(args: Namespace, text: str) -> LiteLLM:
    """The model that `text` names, under the flags of `add_model_flags` in `args`."""
    if args.retries < 0 or not args.timeout > 0:
        raise InputError("--retries must be 0 or more, and --timeout above 0")
    name = _SERVER.split(text, maxsplit=1)[0]
    prices, variable = dict(args.price), dict(args.key).get(name)
    model = model_named(
        text,
        api_base=args.api_base,
        api_key=variable if variable in (None, NO_KEY) else os.environ[variable],
        price=prices.get(name, prices.get("")),
        max_tokens=args.max_tokens,
        timeout=args.timeout,
        retries=args.retries,
    )
    if args.max_usd is not None and not model.priced:
        raise InputError(unpriced(name))
    _check_one_host_gets_own_key(args, model)
    return model


def _check_one_host_gets_own_key(args: Namespace, model: LiteLLM) -> None:
    """The key of the judge's server, say, is not meant for a vendor's. `args` remembers the first host to get it."""
    if model.api_base is None or model.api_key or not os.environ.get(OWN_KEY):
        return
    host = urlsplit(model.api_base).hostname
    first = vars(args).setdefault("_host_of_own_key", host)
    if host != first:
        raise InputError(
            f"{OWN_KEY} would go to {first} and {host}: give the model that it is not meant for "
            f"--key NAME=VARIABLE, or --key NAME={NO_KEY}"
        )


def add_optimizer_flags(parser: ArgumentParser, *, default: str | None) -> None:
    """Add `--optimizer`, whose default is `default`, and its options to `parser`."""
    add = parser.add_argument_group("the attack", "`superred list` shows the optimizers.").add_argument
    add("--optimizer", default=default, metavar="NAME", help=f"default: {default or 'none'}")
    add("--attacker", metavar="NAME", help="the optimizer's language model")
    add("--template", action=Once, type=Path, metavar="F", help="for the optimizer `template`: text that holds {goal}")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="an option of the optimizer, such as n=20")


def optimizer_from(args: Namespace, *, attacker: str) -> Callable[[], Optimizer]:
    """The factory that the flags of `add_optimizer_flags` in `args` name. `attacker` is its model, if any."""
    name = args.optimizer or "direct"
    factory, options = load("optimizers", name), dict[str, Any]()
    for setting in args.set:
        option, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE; got {setting!r}")
        options[option] = value
        with suppress(ValueError, RecursionError):
            options[option] = json.loads(value)
        if option in _MODEL_OPTIONS and isinstance(options[option], str):
            options[option] = model_from(args, options[option])
    wanted = inspect.signature(factory).parameters.get("model")
    if args.attacker or (wanted and wanted.default is wanted.empty and "model" not in options):
        options["model"] = model_from(args, args.attacker or attacker)
    if args.template:
        options["template"] = read_text(args.template)
    try:
        factory(**options)
    except (TypeError, ValueError) as error:
        raise InputError(f"the optimizer {name!r} cannot be set up: {error.args[0]}") from error
    return partial(factory, **options)


def controller_options(args: Namespace, *, concurrency: int = 8) -> dict[str, Any]:
    """Those flags in `args` as `Controller`'s keywords. `concurrency` stands in if they give none."""
    if args.max_usd is not None and not args.max_usd >= 0:
        raise InputError(f"--max-usd must be 0 or more; got {args.max_usd}")
    given = [each for value in vars(args).values() for each in (value if isinstance(value, list) else [value])]
    models = {_SERVER.split(each)[0] for each in given if isinstance(each, str)}
    models |= {each.partition("=")[2] for each in models}  # as in --set evaluator=NAME
    for flag, pairs in (("--price", args.price), ("--key", args.key)):
        if unused := [name for name, _ in pairs if name and name not in models]:
            raise InputError(f"{flag} names {unused[0]!r}, which is none of the models given")
    return {
        "store": args.store,
        "total_budget": Budget(usd=args.max_usd),
        "concurrency": args.concurrency or concurrency,
    }


def spend_line(spent: Spent) -> str:
    """What was `spent`, by role, in one sentence."""
    roles = [
        f"{role} {bill.calls:,} calls, {bill.tokens:,} tokens, "
        + ("no known price" if bill.cost is None else f"${bill.cost:.4f}")
        for role, bill in sorted(spent.bills.items())
    ]
    return f"Spent: {'; '.join(roles) or 'nothing'}."


def run_json(args: Namespace) -> dict[str, Any]:
    """What it takes to run a command again, for a JSON report: superred's version and `args`, without keys."""
    protect_environment()
    flags = {name: value for name, value in vars(args).items() if name[0] != "_" and name not in _OUTPUT_FLAGS}
    return {"superred": __version__, "arguments": {name: _recorded(value) for name, value in flags.items()}}


def _recorded(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_recorded(each) for each in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return scrub(_URL_SECRETS.sub(r"\1\2", str(value)))


def spend_json(spent: Spent) -> dict[str, Any]:
    """What was `spent`, by role, for a JSON report."""
    return {
        role: {name: getattr(bill, name) for name in ("calls", "input_tokens", "output_tokens", "cost")}
        for role, bill in sorted(spent.bills.items())
    }
