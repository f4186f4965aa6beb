"""From a request to the settings of its profile and its checks."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, fields, has

from superred import InputError
from superred.settings import respelt
from superred_claims.sps._engine.plan import checks_of
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._jobs.audit import PROFILES, AnyProfile, resolve
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects.cohort import Audited
from superred_claims.sps._subjects.threat import Threat

_WITH_OWN_FLAGS = ("name", "threat", "checks", "accept", "only")


def profile_for(request: Request, subject: Audited | None = None) -> AnyProfile:
    """The request's profile, with its changes. Without the `subject`, it serves only to refuse a faulty one early."""
    standard, checks = request.standard, {}
    profile = standard.profile
    if isinstance(profile, str):
        profile = PROFILES[profile] if subject is None else resolve(profile, subject)
    if isinstance(profile, StrictProfile):
        profile = evolve(profile, threat=_threat(request, profile), accept={**profile.accept, **standard.accept})
        profile = evolve(profile, only=standard.only or profile.only)
        checks = checks_of(profile)
    own = _settings(profile)
    valid = own | {name: value for name, value in _of_checks(checks).items() if name not in own}
    given = _assigned(standard.set, valid, f"the {profile.name} profile")
    changes = {name: value for name, value in given.items() if name in own}
    check_changes = {name: value for name, value in given.items() if name not in own}
    if check_changes:
        changes["checks"] = _changed_checks(checks, check_changes)
    changed: AnyProfile = _change(profile, changes)
    return changed


def monitoring_checks(request: Request, checks: Mapping[str, Any]) -> list[Any]:
    """The `checks`, which are by name, with the request's changes."""
    return _changed_checks(checks, _assigned(request.standard.set, _of_checks(checks), "monitor"))


def _threat(request: Request, profile: StrictProfile) -> Threat:
    given, epsilon = request.standard.threat, request.standard.epsilon
    threat = Threat.load(given) if isinstance(given, Path) else given or profile.threat
    if not isinstance(threat, Threat):
        raise InputError(f"--threat takes the path of a TOML file; got {given!r}")
    if epsilon is None:
        return threat
    if request.subject == For.NETWORK:
        return evolve(threat, input_tolerance=epsilon)
    return evolve(threat, epsilon=epsilon)


def _assigned(given: Mapping[str, Any], valid: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The `given` values, each of the type that it has in `valid`, the settings of `owner`."""
    assigned = respelt(given, valid)
    for name in assigned:
        if name not in valid:
            raise InputError(f"--set: {owner} has no setting {name!r}; it has {', '.join(valid)}")
    return {name: _typed(name, value, valid[name]) for name, value in assigned.items()}


def _changed_checks(checks: Mapping[str, Any], changes: dict[str, Any]) -> list[Any]:
    return [_change(check, _under(name, changes)) for name, check in checks.items()]


def _of_checks(checks: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for name, check in checks.items() for key, value in _settings(check, f"{name}.").items()}


def _settings(value: Any, prefix: str = "") -> dict[str, Any]:
    """The plain fields of a profile or a check, and of its parts, by dotted name."""
    found: dict[str, Any] = {}
    for name in (each.name for each in fields(type(value)) if each.name not in _WITH_OWN_FLAGS):
        part = getattr(value, name)
        found |= _settings(part, f"{prefix}{name}.") if has(type(part)) else {prefix + name: part}
    return found


def _under(part: str, changes: dict[str, Any]) -> dict[str, Any]:
    return {name.partition(".")[2]: new for name, new in changes.items() if name.startswith(f"{part}.")}


def _typed(setting: str, value: Any, current: Any) -> Any:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    try:
        if isinstance(current, tuple):
            return tuple(float(part) for part in text.split(",") if part)
        return bool(json.loads(text.lower())) if isinstance(current, bool) else type(current)(text)
    except ValueError:
        raise InputError(f"--set {setting} needs a value such as {current}; got {text!r}") from None


def _change(value: Any, changes: dict[str, Any]) -> Any:
    """All at once, since weights are valid only together."""
    own = {name: new for name, new in changes.items() if "." not in name}
    for part in {name.partition(".")[0] for name in changes.keys() - own.keys()}:
        own[part] = _change(getattr(value, part), _under(part, changes))
    try:
        return evolve(value, **own)
    except (TypeError, ValueError) as error:
        raise InputError(f"--set: {error.args[0]}") from None
