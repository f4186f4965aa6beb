"""The terms on which a verdict was given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from attrs import NOTHING, Factory, fields, has

from superred import TaskResult
from superred_claims.sps._engine.check import Check, Predictions
from superred_claims.sps._engine.profile import STRICT, StrictProfile
from superred_claims.sps._subjects.provenance import risks_checked
from superred_claims.sps._subjects.threat import Threat

_TELLING = ("model", "table", "train", "probability")
"""What an answer may be open for want of."""


def terms(
    profile: StrictProfile,
    checks: Iterable[Check],
    test: Predictions | None,
    results: Sequence[TaskResult],
    replaced: Sequence[str],
) -> dict[str, Any]:
    """Those that do not depend on what the checks found."""
    loosened = list(_loosened(profile))
    if profile.threat.epsilon < STRICT.threat.epsilon:
        loosened.append(f"epsilon={profile.threat.epsilon:g} (default {STRICT.threat.epsilon:g})")
    for check in checks:
        loosened += _loosened(check, f"{check.name}.")
    attackers = {result.labels["attack"] for result in results if result.labels.get("attack")}
    return {
        "threshold": None if test is None else test.threshold,
        **({} if test is None or test.score_cutoff is None else {"score": True}),
        **({"text": True} if test is not None and test.has_notes else {}),
        **risks_checked(results),
        "tolerance": _tolerance(profile.threat, test),
        "access": None if test is None else _access(test),
        "attackers": [] if profile.only else sorted(attackers - {"walk"}),
        "trusted": [entry["column"] for entry in (test.threat if test else ()) if entry["rule"] == "locked"],
        "replaced": list(replaced),
        "loosened": loosened,
        "only": profile.only,
        "independent": test is not None and test.independent,
        "lacking": [name for name in _TELLING if test is not None and name in test.lacking],
    }


def _access(test: Predictions) -> str:
    if "model" in test.lacking:
        return "log only"
    return "black box" if test.black_box else "white box"


def _tolerance(threat: Threat, test: Predictions | None) -> str | None:
    if test is not None and "model" in test.lacking:
        return None
    if test is not None and "table" in test.lacking:
        return f"{test.threat[0]['rule']}, in {test.threat[0]['column']}"
    text = f"{threat.epsilon:g} SD"
    if threat.columns:
        text += f" and rules for {len(threat.columns)} of the columns"
    if test is not None:
        text += f" ({sum(entry['moves'] for entry in test.threat)} of {len(test.threat)} columns can change)"
    return text


def _loosened(settings: Any, prefix: str = "") -> Iterator[str]:
    """Each field that was changed, unless it is known that the change does not make the audit easier to pass."""
    for setting in fields(type(settings)):
        value, default = getattr(settings, setting.name), _default(setting)
        stricter = setting.metadata.get("stricter")
        if stricter == "neither" or default is NOTHING or value == default:
            continue
        if has(type(value)):
            yield from _loosened(value, f"{prefix}{setting.name}.")
            continue
        is_stricter = (stricter == "higher" and value > default) or (stricter == "lower" and value < default)
        if not is_stricter:
            yield f"{prefix}{setting.name}={value} (default {default})"


def _default(setting: Any) -> Any:
    if isinstance(setting.default, Factory):  # type: ignore[arg-type]
        return setting.default.factory()
    return setting.default
