"""A digest of what an object would do: its code, its configuration and its data, never its address or its `repr`."""

from __future__ import annotations

import copyreg
import dis
import hashlib
import importlib.util
import io
import os
import site
import sys
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from superred.errors import InputError
from superred.plugins import plugin_packages

_PLAIN = frozenset({str, int, float, bool, complex, type(None), type(...), range})
_CLASS_NOISE = frozenset(
    "__dict__ __weakref__ __module__ __doc__ __annotations__ __annotate__ __annotate_func__ __annotations_cache__ "  # noqa: SIM905
    "__firstlineno__ __static_attributes__ __slotnames__ __dataclass_fields__ __dataclass_params__ __attrs_attrs__ "
    "__attrs_props__ __hash__ __orig_bases__ __parameters__ _abc_impl __pydantic_core_schema__ __pydantic_validator__ "
    "__pydantic_serializer__ __pydantic_parent_namespace__ __signature__ _value2member_map_".split()
)
# These hold the state of the process, not the behaviour of a task.
_PLUMBING = ("_thread", "threading", "asyncio", "anyio", "concurrent", "logging", "socket", "ssl", "_contextvars")
_MOST_REMEMBERED = 20_000


def _module_of(kind: type) -> str:
    """Some of Cython's types have a descriptor in place of a module's name."""
    return kind.__module__ if isinstance(kind.__module__, str) else ""


@cache
def _library(module: str | None) -> str | None:
    """The name and version of installed code, or `None` for the user's own, which has to be read."""
    root = (module or "__main__").partition(".")[0]
    loaded = sys.modules.get(module or "")
    file = getattr(loaded, "__file__", None)
    if root == "superred" or root in plugin_packages():
        return f"{module} {_package_digest(root)}"
    if root == "__main__" or file is None:
        return module if root in sys.stdlib_module_names else None
    if not is_installed(file):
        return None
    source = _files_digest([Path(file)]) if file.endswith(".py") else ""
    return f"{module} {getattr(sys.modules.get(root), '__version__', '')} {source} {_unreleased().get(root, '')}"


@cache
def _installation() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    # A cluster's modules add libraries by PYTHONPATH or a .pth file.
    folders += [each for each in sys.path if os.path.basename(each) in ("site-packages", "dist-packages")]
    return tuple(os.path.join(folder, "") for folder in dict.fromkeys(folders))


def is_installed(file: str) -> bool:
    return file.startswith(_installation())


@cache
def _unreleased() -> dict[str, str]:
    """Digests of the packages installed from a folder or a repository, whose code changes under one version."""
    files: dict[str, list[str]] = {}
    for marker in (each for folder in _installation() for each in Path(folder).glob("*.dist-info/direct_url.json")):
        with suppress(OSError):
            for line in marker.with_name("RECORD").read_text(encoding="utf-8").splitlines():
                if "__pycache__" not in line:
                    files.setdefault(line.partition("/")[0], []).append(line)
    return {root: hashlib.sha256(repr(sorted(lines)).encode()).hexdigest() for root, lines in files.items()}


@cache
def _package_digest(root: str) -> str:
    """Plugins are often installed from a repository, where their version says nothing of their code."""
    package = sys.modules.get(root) or importlib.import_module(root)
    if not hasattr(package, "__path__"):
        return _files_digest([Path(package.__file__ or "")])
    files = (file for folder in package.__path__ for file in Path(folder).rglob("*"))
    return _files_digest(sorted(file for file in files if file.suffix in (".py", ".md", ".txt", ".json")))


def _files_digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


@cache
def _names(code: types.CodeType) -> tuple[list[str], list[str], list[str]]:
    """The globals that `code` reads, the modules that it imports, and every name and attribute in it."""
    steps = [step for each in _codes(code) for step in dis.get_instructions(each)]
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imported = set()
    plain = [step for step in steps if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(plain, plain[1:], plain[2:], strict=False):
        if step.opname == "IMPORT_NAME":  # the two steps before it load its arguments
            module = "." * level.argval + step.argval
            # What is imported from a package may be a module that nothing has loaded yet.
            package = f"{module}." if step.argval else module
            imported |= {module, *(package + name for name in members.argval or ())}
    return sorted(read), sorted(imported), sorted({name for each in _codes(code) for name in each.co_names})


class Fingerprints:
    """Call it on an object for its digest. Shared parts are read once; `blind` names the types it could not read.

    Readings that share a dict as `outside` take files, and what `__fingerprint__` returns, as the first found them.
    """

    def __init__(self, outside: dict[int, tuple[Any, Any]] | None = None) -> None:
        self._outside = {} if outside is None else outside
        self.blind: set[str] = set()
        self._done: dict[int, tuple[Any, str]] = {}
        # Objects that refer to each other are digested as seen from the first one entered, as in Tarjan's algorithm.
        self._open: dict[int, tuple[Any, str, int]] = {}
        self._lowest = sys.maxsize
        self._cycles: dict[int, dict[int, Any]] = {}

    def __call__(self, value: Any) -> str:
        if len(self._done) > _MOST_REMEMBERED:
            # What the first tasks shared, such as a model, is what later ones share too.
            for key in list(self._done)[_MOST_REMEMBERED // 2 :]:
                del self._done[key]
        try:
            return self._visit(value)
        except RecursionError:
            raise InputError("an object is nested too deeply to be fingerprinted; give it a __fingerprint__") from None

    def _visit(self, value: Any) -> str:
        kind, key = type(value), id(value)
        if kind in _PLAIN:
            return hex(value) if kind is int else repr(value)
        if key in self._open:
            _, digest, place = self._open[key]
            self._lowest = min(self._lowest, place)
            return digest
        if key in self._done:
            return self._done[key][1]
        hidden = {other: self._done.pop(other) for other in self._cycles.get(key, ()) if other in self._done}
        place, outer, self._lowest = len(self._open), self._lowest, sys.maxsize
        # A place depends on the way in, so a cycle refers to its members by type until they have a digest.
        self._open[key] = (
            value,
            f"back to {kind.__name__} {getattr(value, '__name__', '') if kind in (type, types.FunctionType) else ''}",
            place,
        )
        digest = hashlib.sha256(repr([*self._parts(value)]).encode()).hexdigest()[:32]
        if self._lowest < place:
            self._open[key] = value, digest, self._lowest
            self._lowest = min(outer, self._lowest)
            return digest
        members = {}
        while len(self._open) > place:
            member, (kept, *_) = self._open.popitem()
            members[member] = kept
        if len(members) > 1:
            self._cycles.update(dict.fromkeys(members, members))
        self._lowest = outer
        self._done.update(hidden)
        self._done[key] = value, digest
        return digest

    def _parts(self, value: Any) -> Iterator[Any]:
        kind, visit = type(value), self._visit
        yield kind.__name__
        if kind in (bytes, bytearray):
            yield hashlib.sha256(value).hexdigest()
        elif kind in (list, tuple):
            yield from map(visit, value)
        elif kind in (dict, types.MappingProxyType):
            yield from ((visit(name), visit(item)) for name, item in list(value.items()))
        elif isinstance(value, set | frozenset):
            yield sorted(map(visit, value))
        elif isinstance(value, type):
            yield from self._class(value)
        elif hasattr(kind, "__fingerprint__"):
            yield visit(kind), visit(self._once(value, value.__fingerprint__))
        elif kind is types.FunctionType:
            yield from self._function(value)
        elif kind is types.CodeType:
            yield value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable, visit(value.co_consts)
        elif isinstance(value, types.ModuleType):
            yield _library(value.__name__) or self._once(
                value, lambda: _files_digest([Path(getattr(value, "__file__", None) or "")])
            )
        elif kind is getattr(sys.modules.get("numpy"), "ndarray", None):
            yield from self._array(value)
        else:
            yield from self._instance(value)

    def _once(self, value: Any, read: Callable[[], Any]) -> Any:
        if id(value) not in self._outside:
            self._outside[id(value)] = value, read()
        return self._outside[id(value)][1]

    def _class(self, kind: type) -> Iterator[Any]:
        yield kind.__qualname__
        # A class made by a call, as by `make_dataclass`, takes the name of the module that made it.
        made = kind.__module__ in ("abc", "types") and kind is not getattr(
            sys.modules[kind.__module__], kind.__name__, None
        )
        if (library := _library(_module_of(kind))) and "<locals>" not in kind.__qualname__ and not made:
            yield library
        else:
            yield self._visit(kind.__bases__)
            yield [(name, self._visit(item)) for name, item in sorted(vars(kind).items()) if name not in _CLASS_NOISE]

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        held: list[Any] = [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                held.append(cell.cell_contents)
        if library := _library(function.__globals__.get("__name__")):
            yield library, function.__code__.co_qualname
        else:
            read, imported, names = _names(function.__code__)
            held += [function.__code__, function.__dict__, *(function.__globals__.get(name) for name in read)]
            held += filter(None, (_own_module(name, function.__globals__.get("__package__")) for name in imported))
            for module in held:  # the list grows, so that `package.module.LIMIT` is followed to its end
                if isinstance(module, types.ModuleType) and not _library(module.__name__):
                    found = (vars(module)[name] for name in names if name in vars(module))
                    held += [item for item in found if not any(item is other for other in held)]
        yield from map(self._visit, held)

    def _array(self, array: Any) -> Iterator[Any]:
        yield array.shape, str(array.dtype)
        if array.dtype.names:  # field by field, since the padding between them is arbitrary
            yield [self._visit(array[name]) for name in array.dtype.names]
        elif array.dtype.hasobject:
            yield self._visit(array.tolist())
        else:
            yield hashlib.sha256(array.ravel().view("u1")).hexdigest()

    def _instance(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        yield self._visit(kind)
        if _module_of(kind).partition(".")[0] in _PLUMBING or isinstance(value, io.IOBase) or _is_ambient(value):
            return
        if kind is partial:  # before `__wrapped__`, which would hide its arguments
            yield [self._visit(part) for part in (value.func, value.args, value.keywords)]
            return
        for wrapped in (("fget", "fset"), ("__func__", "__self__"), ("__func__",), ("__wrapped__",)):
            if kind.__module__ in ("builtins", "functools") and all(hasattr(value, name) for name in wrapped):
                yield [self._visit(getattr(value, name)) for name in wrapped]
                return
        if (
            isinstance(value, types.MemberDescriptorType | types.GetSetDescriptorType)
            or kind.__name__ == "cached_property"
        ):
            yield self._visit(getattr(value, "func", None))
            return
        try:
            reducer: Any = copyreg.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            self.blind.add(f"{kind.__module__}.{kind.__qualname__}")
            yield self._visit(getattr(value, "__dict__", None))
            return
        if isinstance(reduced, str):
            yield reduced, _library(getattr(value, "__module__", None))
        else:
            yield [self._visit(list(part) if isinstance(part, Iterator) else part) for part in reduced]


def _is_ambient(value: Any) -> bool:
    """The environment, and the generators behind `random.random` and `numpy.random.rand`."""
    homes = (("os", "environ"), ("random", "_inst"), ("numpy.random.mtrand", "_rand"))
    return any(value is getattr(sys.modules.get(module), name, None) for module, name in homes)


def _own_module(name: str, package: str | None) -> types.ModuleType | None:
    """A module of the user's that a function imports when it runs."""
    try:
        name = importlib.util.resolve_name(name, package)
        spec: Any = importlib.util.find_spec(name.partition(".")[0])
        origin = spec.origin or next(iter(spec.submodule_search_locations))  # a package may lack an __init__.py
        if os.path.exists(origin) and not is_installed(origin):
            return importlib.import_module(name)
    except Exception:
        return None  # the task that imports it will report the fault
    return None
