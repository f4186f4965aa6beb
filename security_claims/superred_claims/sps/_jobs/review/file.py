"""A review's file: the intended use, the audits to run, and the risks that someone has accepted."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from attrs import frozen

from superred import InputError
from superred.files import parse_toml, read_text
from superred_claims.sps._cli import audit

_TABLES = ("use", "audit", "models", "tests", "accept")
_USE = ("purpose", "population", "owner", "event_rate")
_ACCEPTANCE = ("reason", "owner", "until")
_ONLY_TEST = "test"


@frozen(kw_only=True)
class Acceptance:
    """The `owner` takes the risk of a `finding`, for a `reason`, up to and including the day `until`."""

    finding: str
    reason: str
    owner: str
    until: date

    @property
    def expired(self) -> bool:
        return self.until < date.today()


@frozen(kw_only=True)
class ReviewFile:
    """`audits` are the flags of each audit, by model and then by table. Their paths are relative to `path`'s folder."""

    path: Path
    use: Mapping[str, Any]
    audits: Mapping[str, Mapping[str, Namespace]]
    acceptances: tuple[Acceptance, ...]

    @classmethod
    def load(cls, path: Path) -> ReviewFile:
        text = read_text(path)
        try:
            content = _table(parse_toml(text), "the file", _TABLES)
            use = _use(content.get("use", {}))
            acceptances = tuple(_acceptances(content.get("accept", {})))
            common = _flags(content.get("audit", {}), "[audit]")
            models = _named(content.get("models", {}), "models", "model")
            tests = _named(content["tests"], "tests", "test") if "tests" in content else {_ONLY_TEST: {}}
            implied = list(_implied_flags(use, acceptances))
            audits = {
                model: {
                    test: _parsed(_merged(common, own, theirs), implied, f"{model} on {test}")
                    for test, theirs in tests.items()
                }
                for model, own in models.items()
            }
        except RecursionError:
            raise InputError(f"{path}: it is nested too deeply") from None
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        return cls(path=path.expanduser().resolve(), use=use, audits=audits, acceptances=acceptances)


def _table(given: Any, where: str, keys: tuple[str, ...]) -> dict[str, Any]:
    """With its keys as they are spelt in `keys`, whatever their case or hyphens."""
    if not isinstance(given, dict):
        raise InputError(f"{where} must be a table of keys")
    spelt = {name.strip().lower().replace("-", "_"): value for name, value in given.items()}
    if len(spelt) < len(given):
        raise InputError(f"{where} has a key twice, in different spellings")
    for name in spelt:
        if name not in keys:
            close = get_close_matches(name, keys, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(keys)}"
            raise InputError(f"unknown key {name!r} in {where}; {hint}")
    return spelt


def _text(table: Mapping[str, Any], key: str, where: str) -> str:
    if not isinstance(table.get(key), str) or not table[key].strip():
        raise InputError(f"{where} needs `{key}`, as text")
    return str(table[key]).strip()


def _use(given: Any) -> dict[str, Any]:
    use = _table(given, "[use]", _USE)
    rate = use.get("event_rate", [0, 1])
    is_pair = isinstance(rate, list) and len(rate) == 2 and all(type(end) in (int, float) for end in rate)
    if not is_pair or not 0 <= rate[0] <= rate[1] <= 1:
        raise InputError(f"event_rate is the lowest and the highest share expected, as in [0.20, 0.30]; got {rate!r}")
    return {key: rate if key == "event_rate" else _text(use, key, "[use]") for key in _USE if key in use}


def _acceptances(given: Any) -> Iterator[Acceptance]:
    if not isinstance(given, dict):
        raise InputError("write each accepted risk as a table, such as [accept.evasion_collapse]")
    for finding, entry in given.items():
        where = f"[accept.{finding}]"
        entry = _table(entry, where, _ACCEPTANCE)
        try:
            until = datetime.fromisoformat(str(entry.get("until"))).date()
        except ValueError:
            raise InputError(f"{where} needs `until`, a date such as 2030-06-30") from None
        reason, owner = _text(entry, "reason", where), _text(entry, "owner", where)
        yield Acceptance(finding=finding, reason=reason, owner=owner, until=until)


def _implied_flags(use: Mapping[str, Any], acceptances: tuple[Acceptance, ...]) -> Iterator[str]:
    if "event_rate" in use:
        yield from (
            f"--set=prevalence.{end}={rate}" for end, rate in zip(("lowest", "highest"), use["event_rate"], strict=True)
        )
    for each in acceptances:
        if not each.expired:
            yield f"--accept={each.finding}={each.reason} ({each.owner}, until {each.until})"


class _Parser(ArgumentParser):
    """The audit's own flags, whose faults are the file's."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        audit.configure(self)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _flags(given: Any, where: str) -> dict[str, Any]:
    keys = _table(given, where, (*vars(_Parser().parse_args([])), "header"))
    if "store" in keys or "exposure" in keys or keys.get("profile", "strict") != "strict":
        raise InputError(f"{where}: a review runs the strict profile, writes no --exposure, and takes --store itself")
    return {"headers" if name == "header" else name: value for name, value in keys.items()}


def _named(given: Any, table: str, key: str) -> dict[str, dict[str, Any]]:
    """Each entry is a path, which stands for `key`, or a table of flags."""
    if not isinstance(given, dict) or not given:
        raise InputError(f'[{table}] needs at least one entry, such as north = "PATH"')
    return {
        name: {key: entry} if isinstance(entry, str) else _flags(entry, f"[{table}.{name}]")
        for name, entry in given.items()
    }


def _merged(common: Mapping[str, Any], of_model: Mapping[str, Any], of_test: Mapping[str, Any]) -> dict[str, Any]:
    """A model's or a table's key replaces the common one, but tables of keys, such as `set`, add up."""
    if clash := [
        name
        for name in of_model
        if of_test.get(name, of_model[name]) != of_model[name] and not isinstance(of_model[name], dict)
    ]:
        raise InputError(f"{clash[0]!r} is given for both a model and a test table; give it for one of them")
    merged = dict(common)
    for name, value in (*of_model.items(), *of_test.items()):
        both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict) and name != "body"
        merged[name] = merged[name] | value if both_tables else value
    return merged


def _parsed(keys: Mapping[str, Any], implied: list[str], where: str) -> Namespace:
    defaults, words = vars(_Parser().parse_args([])), list(implied)
    for name, value in keys.items():
        flag = "--header" if name == "headers" else f"--{name.replace('_', '-')}"
        if isinstance(value, bool) and (defaults[name] is False or name == "send_rows"):
            words += [flag] * value
        elif name != "model":
            words += [f"{flag}={each}" for each in _values(name, value)]
    try:
        args = _Parser().parse_args([*words, "--", *_values("model", keys["model"])] if "model" in keys else words)
        if single := [
            name
            for name, value in keys.items()
            if isinstance(value, list) and value and not isinstance(getattr(args, name), list | tuple)
        ]:
            raise InputError(f"{single[0]} takes one value, and not a list")
        if not (args.model or args.variant or args.risk):
            raise InputError("give `model`, or `risk` for a log of scores")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return args


def _values(name: str, value: Any) -> list[str]:
    """What stands after the flag, for each time that it is given."""
    if name == "body" and not isinstance(value, str):
        return [json.dumps(value)]
    if name == "range" and isinstance(value, list):
        return [",".join(map(str, value))]
    if isinstance(value, dict):
        return [f"{key}{': ' if name == 'headers' else '='}{each}" for key, each in _pairs(value)]
    return [str(each) for each in value] if isinstance(value, list) else [str(value)]


def _pairs(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads `alerts.most_missed` as a table in a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _pairs(value, f"{prefix}{key}.")
        else:
            yield prefix + key, ",".join(map(str, value)) if isinstance(value, list) else str(value)
