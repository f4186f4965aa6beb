"""pluggy hooks: onlookers on a run, and what installed packages add through the `superred` entry point group."""

from __future__ import annotations

import importlib
import pkgutil
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, get_args

import pluggy

from superred.errors import InputError, describe

if TYPE_CHECKING:
    from superred.claim import SecurityClaim
    from superred.comparison import ReportComparison
    from superred.result import Result, TaskResult

Kind: TypeAlias = Literal["targets", "optimizers", "claims", "commands", "checks", "monitors", "remedies", "adapters"]

Sweep = TypeVar("Sweep")

hookimpl = pluggy.HookimplMarker("superred")
_hookspec = pluggy.HookspecMarker("superred")


class _Hooks:
    """Those that offer parts return `{name: part}`; a part given as `"module:attribute"` is imported on use."""

    @_hookspec
    def superred_run_started(self, claim: SecurityClaim[Any]) -> None:
        """The scope has been checked, and no task has begun."""

    @_hookspec
    def superred_task_finished(self, task_result: TaskResult) -> None:
        """A task has ended, in whatever way."""

    @_hookspec
    def superred_spent(self, tokens: int, usd: float) -> None:
        """A model call has been paid for."""

    @_hookspec
    def superred_run_finished(self, result: Result[Any]) -> None:
        """Every task has ended."""

    @_hookspec
    def superred_targets(self) -> Mapping[str, Any] | None:
        """Target classes or factories."""

    @_hookspec
    def superred_optimizers(self) -> Mapping[str, Any] | None:
        """Optimizer classes or factories."""

    @_hookspec
    def superred_claims(self) -> Mapping[str, Any] | None:
        """Functions that return a `SecurityClaim`."""

    @_hookspec
    def superred_commands(self) -> Mapping[str, Any] | None:
        """Subcommands, each a `Command`."""

    @_hookspec
    def superred_checks(self) -> Mapping[str, Any] | None:
        """Classes of checks, which every strict audit then runs."""

    @_hookspec
    def superred_monitors(self) -> Mapping[str, Any] | None:
        """Classes of checks, which `superred monitor` then runs on each period of a log."""

    @_hookspec
    def superred_adapters(self) -> Mapping[str, Any] | None:
        """Model adapters, each of which loads and reads one library's classifiers."""

    @_hookspec
    def superred_remedies(self) -> Mapping[str, Any] | None:
        """Classes of remedies, which `superred harden` then tries."""

    @_hookspec(firstresult=True)
    def superred_compare(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> ReportComparison | None:
        """Compare two JSON reports, if they are this plugin's."""

    @_hookspec(firstresult=True)
    def superred_sweep(self, result: Any) -> Any:
        """A stored `SweepResult` as a subclass that words its page, if its tasks are this plugin's."""


class _OwnCommands:
    @hookimpl
    def superred_commands(self) -> dict[str, str]:
        return {name: f"superred._commands.{name}:COMMAND" for name in ("compare", "export", "list", "report", "show")}


def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("superred")
    manager.add_hookspecs(_Hooks)
    return manager


@cache
def _installed() -> dict[str, object]:
    from importlib.metadata import entry_points

    plugins = {}
    for entry in entry_points(group="superred"):
        try:
            plugin, trial = entry.load(), _manager()
            trial.register(plugin)
            trial.check_pending()
        except (Exception, SystemExit) as error:
            warnings.warn(f"the plugin {entry.name!r} was skipped: {describe(error)}", stacklevel=2)
        else:
            plugins[entry.value] = plugin
    return plugins


def plugin_packages() -> set[str]:
    """The import packages that the installed plugins come from."""
    return {re.split(r"[.:]", reference)[0] for reference in _installed()}


def _with_installed(extra: Iterable[object] = ()) -> pluggy.PluginManager:
    manager = _manager()
    manager.register(_OwnCommands(), "superred")
    for name, plugin in _installed().items():
        manager.register(plugin, name)
    for plugin in extra:
        if not manager.is_registered(plugin):
            manager.register(plugin)
            if not manager.get_hookcallers(plugin):
                raise InputError(f"the plugin {plugin!r} has no hooks; mark them with @superred.hookimpl")
    manager.check_pending()
    return manager


class Onlookers:
    """Tells the installed plugins, and `extra`, about a run. One that fails costs a warning, never a result."""

    def __init__(self, extra: Iterable[object]) -> None:
        self._hooks = _with_installed(extra).hook

    def tell(self, hook: str, **arguments: Any) -> None:
        # Called one by one: pluggy's own loop would stop at the first onlooker that raises.
        for onlooker in getattr(self._hooks, hook).get_hookimpls():
            try:
                onlooker.function(*(arguments[name] for name in onlooker.argnames))
            except Exception as error:
                warnings.warn(f"an onlooker failed in {hook}: {describe(error)}", stacklevel=2)


@lru_cache(maxsize=1)
def _hooks_of(installed: tuple[int, ...]) -> pluggy.HookRelay:
    """Made once for the `installed` plugins, since a command asks for dozens of parts."""
    return _with_installed().hook


def _offers(kind: Kind) -> dict[str, list[Any]]:
    if kind not in get_args(Kind):
        raise InputError(f"unknown kind {kind!r}; plugins offer {list(get_args(Kind))}")
    offers: dict[str, list[Any]] = {}
    for offer in getattr(_hooks_of(tuple(map(id, _installed().values()))), f"superred_{kind}").get_hookimpls():
        try:
            for name, part in (offer.function() or {}).items():
                offers.setdefault(name, []).append(part)
        except Exception as error:
            warnings.warn(f"the {kind} of {offer.plugin_name!r} were skipped: {describe(error)}", stacklevel=3)
    return offers


def origins(kind: Kind) -> dict[str, list[str]]:
    """Where each part of this kind comes from, by name, without importing any."""
    return {
        name: [part if isinstance(part, str) else getattr(part, "__module__", type(part).__module__) for part in parts]
        for name, parts in sorted(_offers(kind).items())
    }


def import_extra(module: str, extra: str, needed_for: str) -> Any:
    """Import a `module` that comes with superred's `extra`, or raise `InputError` with the way to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_for} needs its extra: pip install '.[{extra}]' in superred's folder ({error})"
        ) from error


def compare_reports(before: Mapping[str, Any], after: Mapping[str, Any]) -> ReportComparison | None:
    found: ReportComparison | None = _with_installed().hook.superred_compare(before=before, after=after)
    return found


def read_sweep(result: Sweep) -> Sweep:
    own: Sweep | None = _with_installed().hook.superred_sweep(result=result)
    return own or result


def available(kind: Kind) -> list[str]:
    """List the installed parts of one kind.

    Args:
        kind: "targets", "optimizers", "claims", "commands", "checks", "monitors", "remedies" or "adapters".

    Returns:
        Their names, sorted.
    """
    return sorted(_offers(kind))


def load(kind: Kind, name: str) -> Any:
    """Import an installed part.

    Args:
        kind: As for `available`.
        name: The name under which a plugin offers it.

    Returns:
        The class, factory or object that was offered.

    Raises:
        InputError: If no plugin offers that name, or two do.
    """
    return _chosen(kind, name, _offers(kind))


def installed(kind: Kind) -> dict[str, Any]:
    """Every installed part of one kind, by name, in the order in which they are offered."""
    offers = _offers(kind)
    return {name: _chosen(kind, name, offers) for name in offers}


def _chosen(kind: Kind, name: str, offers: Mapping[str, list[Any]]) -> Any:
    match offers.get(name, []):
        case []:
            raise InputError(f"{name!r} is not among the installed {kind}: {sorted(offers)}")
        case [part]:
            return pkgutil.resolve_name(part) if isinstance(part, str) else part
        case rivals:
            raise InputError(f"{len(rivals)} installed plugins offer {name!r} among their {kind}; uninstall one")
