"""The manual and the examples, today's and each release's, and what a release's manual shows of the API."""

import argparse
import gzip
import inspect
import json
import pkgutil
import re
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

from superred import available, load

ROOT = Path(__file__).resolve().parents[1]
RELEASES = sorted(path.parent.name for path in (ROOT / "tests" / "fixtures").glob("*/manual.json.gz"))
PACKAGES = ("superred", "superred_targets", "superred_optimizers", "superred_claims")
KINDS = ("targets", "optimizers", "claims", "checks", "commands")
_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


@cache
def released(release):
    """The text of each page and example, by its path."""
    return json.loads(gzip.decompress((ROOT / "tests" / "fixtures" / release / "manual.json.gz").read_bytes()))


def blocks(page, language="python"):
    return [block for kind, block in _BLOCK.findall(page) if kind == language]


def editions(path, *values):
    """Parameters for a test: today's text of `path`, and a release's where its code differs. `values` follow it."""
    texts = {"today": (ROOT / path).read_text(encoding="utf-8")} if (ROOT / path).exists() else {}
    for release in RELEASES:
        pages = released(release)
        flat = f"docs/{Path(path).name}"  # where a page stood before the manual had parts
        if path in pages or flat in pages:
            texts[release] = pages.get(flat) or pages[path]
    distinct = {}
    for edition, text in texts.items():
        marks = [] if edition == "today" else [pytest.mark.slow]
        code = tuple(_BLOCK.findall(text)) or text
        distinct.setdefault(code, pytest.param(text, *values, id=f"{Path(path).name}-{edition}", marks=marks))
    return list(distinct.values())


def parser_of(command):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    load("commands", command).configure(parser)
    return parser


def flags_of(command):
    """Each flag, and each flag with one of its choices."""
    actions = parser_of(command)._actions
    flags = {flag: action.choices or () for action in actions for flag in action.option_strings}
    return {*flags, *(f"{flag} {choice}" for flag, choices in flags.items() for choice in choices)}


def has_member(kind, name):
    """Also an attribute that is only annotated, or that `__init__` sets."""
    if hasattr(kind, name) or any(name in inspect.get_annotations(base) for base in kind.__mro__):
        return True
    return inspect.isfunction(kind.__init__) and name in kind.__init__.__code__.co_names


def shown(pages):
    """What `pages` show of the installed version: its names, their keywords and members, its parts and its flags."""
    text = "\n".join(pages.values())
    code = [page for path, page in pages.items() if path.endswith(".py")]
    code += [block for _, block in _BLOCK.findall(text)] + re.findall(r"`([^`]+)`", _BLOCK.sub("", text))
    reference = re.findall(r"^::: (\S+)", text, re.MULTILINE)
    code = "\n".join([*code, *reference])
    words = set(re.findall(r"\w+", code)) | set(re.findall(r"[\w-]+", code))
    names = {}
    for module in (module for package in PACKAGES for module in _public_modules(package)):
        for name in _names_shown(module, code, words):
            value = getattr(module, name)
            own = words
            if f"{module.__name__}.{name}" in reference:  # the site shows its docstring
                own = words | set(re.findall(r"\w+", " ".join(re.findall(r"`.*?`|\n +\w+:", value.__doc__))))
            names[f"{module.__name__}:{name}"] = _keywords(value, own, is_called=f"{name}(" in code)
            if inspect.isclass(value) and not issubclass(value, Exception):
                for member in sorted(word for word in own if word[0] != "_" and has_member(value, word)):
                    names[f"{module.__name__}:{name}.{member}"] = _keywords(getattr(value, member, None), own)
    return {
        "names": names,
        "parts": {kind: sorted(words & set(available(kind))) for kind in KINDS},
        "flags": {
            command: sorted(flag for flag in flags_of(command) if words >= set(flag.split()))
            for command in available("commands")
        },
    }


def _public_modules(name):
    yield (module := import_module(name))
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not child.name.startswith("_"):
            yield from _public_modules(f"{name}.{child.name}")


def _names_shown(module, code, words):
    path = module.__name__
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", path) == path]
    names = [name for name in getattr(module, "__all__", own) if name[0] != "_"]
    if any(path.endswith(each) for each in (".tabular.goals", ".tabular.internals", ".llm.advice")):
        return [name for name in names if inspect.isclass(getattr(module, name))]  # "All names"
    if path not in code:
        alias = path.rpartition(".")[2]
        return [name for name in names if re.search(rf"(?<![\w.]){alias}\.{name}\b", code) and "." in path]
    if path.startswith("superred."):
        names = [name for name in names if name not in import_module("superred").__all__]
    return [name for name in names if name in words and not inspect.ismodule(getattr(module, name))]


def _keywords(value, words, is_called=True):
    """A class that users only receive has none."""
    if inspect.isclass(value):
        is_made = is_called or "Args:" in (value.__doc__ or "")
        if not is_made or issubclass(value, Exception) or getattr(value, "_is_protocol", False):
            return []
    elif not (inspect.isfunction(value) or inspect.ismethod(value)):
        return []
    parameters = inspect.signature(value).parameters.values()
    named = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return [name for name in named if name in words and name != "self"]
