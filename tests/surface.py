"""What a program may use of superred, as lines of text, and which lines of a release no longer hold.

A line is `module:name`, with its parameters if it can be called, or `plugin KIND NAME`, or `command NAME ARGUMENT`.
"""

import argparse
import ast
import inspect
import pkgutil
from functools import reduce
from importlib import import_module
from inspect import Parameter

import attrs

from superred import available, load

PACKAGES = ("superred", "superred_targets", "superred_optimizers", "superred_claims")
KINDS = ("targets", "optimizers", "claims", "commands")
OPERATORS = {"__call__", "__getitem__", "__iter__", "__len__", "__contains__", "__enter__", "__aenter__"}
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def lines():
    """The surface of the installed version."""
    found = plugin_lines()
    for module in (module for package in PACKAGES for module in _public_modules(package)):
        for name in _public_names(module):
            value = getattr(module, name)
            found.add(f"{module.__name__}:{name}{_parameters(value)}")
            if inspect.isclass(value):
                found |= {
                    f"{module.__name__}:{name}.{member}{_parameters(getattr(value, member, None))}"
                    for member in _members(value)
                }
    return sorted(found)


def plugin_lines():
    """The parts that are offered by name, and each command's arguments, flags and choices."""
    found = {f"plugin {kind} {name}" for kind in KINDS for name in available(kind)}
    for name in available("commands"):
        parser = argparse.ArgumentParser(add_help=False)
        load("commands", name).configure(parser)
        positionals = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            for word in action.option_strings or [f"#{positionals.index(action) + 1}"]:
                found.add(f"command {name} {word}")
                found |= {f"command {name} {word} {choice}" for choice in action.choices or ()}
                if not action.required:
                    found.add(f"command {name} without {word}")
    return found


def broken(released):
    """The lines of `released` that a program can no longer rely on. A name may have moved behind a re-export."""
    offered = plugin_lines()
    return [line for line in released if not (_holds(line) if ":" in line else line in offered)]


def accepts(new, old):
    """Whether every call that fits the signature `old` fits `new`, and gives each value to the same parameter."""
    parameters = list(old.parameters.values())
    if not {each.kind for each in parameters if each.kind in VARIADIC} <= {p.kind for p in new.parameters.values()}:
        return False
    if any(
        was.kind is Parameter.POSITIONAL_OR_KEYWORD and was.name != now
        for was, now in zip(parameters, new.parameters, strict=False)
    ):
        return False
    every = [each for each in parameters if each.kind not in VARIADIC]
    fewest = [each for each in every if each.default is Parameter.empty]
    try:
        for given in (every, fewest):
            for by_place in (POSITIONAL, (Parameter.POSITIONAL_ONLY,)):
                new.bind(
                    *(None for each in given if each.kind in by_place),
                    **{each.name: None for each in given if each.kind not in by_place},
                )
    except TypeError:
        return False
    return True


def _holds(line):
    path, called, parameters = line.partition("(")
    module, _, dotted = path.partition(":")
    *owners, name = dotted.split(".")
    try:
        owner = reduce(getattr, owners, import_module(module))
        if not called:
            return name in _members(owner) if owners else hasattr(owner, name)
        value = getattr(owner, name)
    except (ImportError, AttributeError):
        return False
    return callable(value) and accepts(
        inspect.signature(value), inspect.signature(eval(f"lambda {parameters[:-1]}: 0"))
    )


def _public_modules(name):
    yield (module := import_module(name))
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not child.name.startswith("_"):
            yield from _public_modules(f"{name}.{child.name}")


def _public_names(module):
    """Its `__all__`, or else what it defines without a leading underscore."""
    if hasattr(module, "__all__"):
        return module.__all__
    names = []
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names += _assigned(node, ast.Name)
    return [name for name in names if not name.startswith("_") and not _is_type_variable(getattr(module, name))]


def _is_type_variable(value):
    return type(value).__name__ in ("TypeVar", "ParamSpec")


def _assigned(node, kind):
    stored = [each for each in ast.walk(node) if isinstance(each, kind) and isinstance(each.ctx, ast.Store)]
    return [each.id if kind is ast.Name else each.attr for each in stored]


def _members(kind):
    """The methods, fields and attributes that superred's own classes give to `kind`."""
    names = set()
    for base in getattr(kind, "__mro__", ()):
        if base.__module__.partition(".")[0] in PACKAGES:
            names |= {*vars(base), *inspect.get_annotations(base)}
            if "__init__" in vars(base) and not attrs.has(base):
                names.update(_assigned(ast.parse(inspect.getsource(base)), ast.Attribute))
    return {name for name in names if not name.startswith("_") or name in OPERATORS}


def _parameters(value):
    if not (inspect.isclass(value) or inspect.isroutine(value)) or getattr(value, "_is_protocol", False):
        return ""
    try:
        signature = inspect.signature(value)
    except ValueError:  # an exception that takes what its built-in base takes
        return ""
    bare = [
        Parameter(each.name, each.kind, default=Parameter.empty if each.default is Parameter.empty else ...)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")
