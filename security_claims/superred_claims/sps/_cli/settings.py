"""From the command's flags to a profile."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve, fields, has

from superred import InputError
from superred_claims.sps._engine.plan import checks_of
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._jobs.audit import PROFILES, AnyProfile
from superred_claims.sps._jobs.served import SERVED
from superred_claims.sps._request.url import as_url
from superred_claims.sps._request.variants import MIMIC_VARIANTS
from superred_claims.sps._subjects.threat import Threat

_WITH_OWN_FLAGS = ("name", "threat", "checks", "accept")


def profile_from_flags(args: Namespace) -> AnyProfile:
    profile, checks = PROFILES[args.profile], {}
    if isinstance(profile, StrictProfile) and as_url(args.model):
        profile = SERVED
    if args.variant in MIMIC_VARIANTS:
        profile = profile.for_z_scored()
    if isinstance(profile, StrictProfile):
        threat = Threat.load(args.threat) if args.threat else profile.threat
        if args.epsilon is not None:
            is_table = getattr(args, "kind", "table") == "table"
            threat = evolve(threat, epsilon=args.epsilon) if is_table else evolve(threat, input_tolerance=args.epsilon)
        profile, checks = evolve(profile, threat=threat, accept=dict(pairs(args.accept))), checks_of(profile)
    own = _settings(profile)
    valid = own | {name: value for name, value in _of_checks(checks).items() if name not in own}
    given = _assigned(args.set, valid, f"the {args.profile} profile")
    changes = {name: value for name, value in given.items() if name in own}
    check_changes = {name: value for name, value in given.items() if name not in own}
    try:
        if check_changes:
            changes["checks"] = [_change(check, _under(name, check_changes)) for name, check in checks.items()]
        changed: AnyProfile = _change(profile, changes)
    except (TypeError, ValueError) as error:
        raise InputError(f"--set: {error.args[0]}") from None
    return changed


def checks_from_flags(checks: Mapping[str, Any], assignments: Sequence[str]) -> list[Any]:
    """The `checks` of `monitor`, by name, with the settings that --set gives."""
    changes = _assigned(assignments, _of_checks(checks), "monitor")
    try:
        return [_change(check, _under(name, changes)) for name, check in checks.items()]
    except (TypeError, ValueError) as error:
        raise InputError(f"--set: {error.args[0]}") from None


def _assigned(assignments: Sequence[str], valid: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The values that --set gives, each of the type that it has in `valid`, the settings of `owner`."""
    given = {}
    for setting, text in pairs(assignments):
        if setting not in valid:
            raise InputError(f"--set: {owner} has no setting {setting!r}; it has {', '.join(valid)}")
        given[setting] = _parse(setting, text, valid[setting])
    return given


def _of_checks(checks: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for name, check in checks.items() for key, value in _settings(check, f"{name}.").items()}


def pairs(assignments: Sequence[str]) -> list[tuple[str, str]]:
    return [(name.strip(), text.strip()) for name, _, text in (each.partition("=") for each in assignments)]


def _settings(value: Any, prefix: str = "") -> dict[str, Any]:
    """The plain fields of a profile or a check, and of its parts, by dotted name."""
    found: dict[str, Any] = {}
    for name in (each.name for each in fields(type(value)) if each.name not in _WITH_OWN_FLAGS):
        part = getattr(value, name)
        found |= _settings(part, f"{prefix}{name}.") if has(type(part)) else {prefix + name: part}
    return found


def _under(part: str, changes: dict[str, Any]) -> dict[str, Any]:
    return {name.partition(".")[2]: new for name, new in changes.items() if name.startswith(f"{part}.")}


def _parse(setting: str, text: str, current: Any) -> Any:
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
    return evolve(value, **own)
