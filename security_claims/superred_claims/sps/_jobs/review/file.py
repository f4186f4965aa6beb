"""A review's file: the intended use, the audits to run, and the risks that someone has accepted."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any

from attrs import asdict, field, frozen

from superred import InputError
from superred.files import parse_toml, read_text
from superred.settings import spelt, structured
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import BY_SPELLING, CONSENTS, OPTIONS, Request
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.spelling import as_keys
from superred_claims.sps._request.url import Url

_KEYS = tuple(key for key, option in BY_SPELLING.items() if option.applies & For.AUDIT)
_ONLY_TEST = "test"


def _text(given: str) -> str:
    if not given.strip():
        raise InputError("a text is empty")
    return given.strip()


def _day(given: Any) -> date:
    """It takes any type, since the validator would read 20300630 as a count of seconds."""
    try:
        return datetime.fromisoformat(str(given)).date()
    except ValueError:
        raise InputError(f"`until` is a date such as 2030-06-30; got {given!r}") from None


@frozen(kw_only=True)
class _Use:
    purpose: str | None = None
    population: str | None = None
    owner: str | None = None
    event_rate: list[float] | None = None

    def __attrs_post_init__(self) -> None:
        if any(text is not None and not text.strip() for text in (self.purpose, self.population, self.owner)):
            raise InputError("a text is empty")
        rate = self.event_rate
        if rate is not None and not (len(rate) == 2 and 0 <= rate[0] <= rate[1] <= 1):
            raise InputError(f"event_rate is the lowest and the highest share expected, as in [0.20, 0.30]; got {rate}")


@frozen(kw_only=True)
class _Risk:
    reason: str = field(converter=_text)
    owner: str = field(converter=_text)
    until: date = field(converter=_day)


@frozen(kw_only=True)
class _Content:
    """The file as it was typed. A model or a test table is a path, or a table of options."""

    use: _Use = _Use()
    audit: Mapping[str, Any] = field(factory=dict)
    models: Mapping[str, str | Mapping[str, Any]] = field(factory=dict)
    tests: Mapping[str, str | Mapping[str, Any]] = field(factory=lambda: {_ONLY_TEST: {}})
    accept: Mapping[str, _Risk] = field(factory=dict)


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
    """`audits` are the requests, by model and then by table. Their paths are relative to `path`'s folder."""

    path: Path
    use: Mapping[str, Any]
    audits: Mapping[str, Mapping[str, Request]]
    acceptances: tuple[Acceptance, ...]

    @classmethod
    def load(cls, path: Path, granted: Collection[str] = ()) -> ReviewFile:
        """`granted` are those of `CONSENTS` that whoever runs the review has given."""
        text = read_text(path)
        try:
            content = structured(_Content, parse_toml(text))
            use = asdict(content.use, filter=lambda _, value: value is not None)
            acceptances = tuple(Acceptance(finding=name, **asdict(risk)) for name, risk in content.accept.items())
            common = _merged(_implied(use, acceptances), _options(content.audit, "[audit]"))
            models, tests = _named(content.models, "models", "model"), _named(content.tests, "tests", "test")
            audits = {
                model: {
                    test: _request(common, own, theirs, f"{model} on {test}", granted) for test, theirs in tests.items()
                }
                for model, own in models.items()
            }
        except RecursionError:
            raise InputError(f"{path}: it is nested too deeply") from None
        except ValueError as error:
            raise InputError(f"{path}: {as_keys(str(error))}") from None
        return cls(path=path.expanduser().resolve(), use=use, audits=audits, acceptances=acceptances)


def _implied(use: Mapping[str, Any], acceptances: tuple[Acceptance, ...]) -> dict[str, Any]:
    """The options that `[use]` and `[accept]` stand for."""
    return {
        "set": dict(zip(("prevalence.lowest", "prevalence.highest"), use.get("event_rate", ()), strict=False)),
        "accept": {
            each.finding: f"{each.reason} ({each.owner}, until {each.until})"
            for each in acceptances
            if not each.expired
        },
    }


def _options(given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The keys of one table, as Python values under the options' names."""
    options: dict[str, Any] = {}
    for key, value in spelt(given, _KEYS, where).items():
        option = BY_SPELLING[key]
        if option.name in options:
            raise InputError(f"{where} has a key twice, in different spellings")
        try:
            options[option.name] = option.from_user(value)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if options.get("profile", "strict") != "strict":
        raise InputError(f"{where}: a review runs the strict profile")
    return options


def _named(given: Mapping[str, Any], table: str, key: str) -> dict[str, dict[str, Any]]:
    """Each entry is a path, which stands for `key`, or a table of options."""
    if not given:
        raise InputError(f'[{table}] needs at least one entry, such as north = "PATH"')
    return {
        name: _options({key: entry} if isinstance(entry, str) else entry, f"[{table}.{name}]")
        for name, entry in given.items()
    }


def _merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """The second's options replace the first's, but those that take names with values, such as `set`, add up."""
    merged = {**first, **second}
    for name in first.keys() & second.keys():
        if OPTIONS[name].kind.takes_names:
            merged[name] = first[name] | second[name]
    return merged


def _request(
    common: Mapping[str, Any],
    of_model: Mapping[str, Any],
    of_test: Mapping[str, Any],
    where: str,
    granted: Collection[str],
) -> Request:
    own, reversed_order = _merged(of_model, of_test), _merged(of_test, of_model)
    for name in own:
        if own[name] != reversed_order[name]:
            raise InputError(f"{name!r} is given for both a model and a test table; give it for one of them")
    options = _merged(common, own)
    try:
        if not options.keys() & {"model", "variant", "risk"}:
            raise InputError("give `model`, or `risk` for a log of scores")
        return checked_request(_with_consents(options, granted))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _with_consents(options: Mapping[str, Any], granted: Collection[str]) -> dict[str, Any]:
    """A file may come from anyone, so it can withhold a consent and cannot give one."""
    for name in CONSENTS:
        if options.get(name) and name not in granted:
            raise InputError(
                f"a file cannot grant `{name}` by itself; if you agree, give the command {OPTIONS[name].flag}"
            )
    applies = {"trust_pickle": "model" in options, "send_rows": isinstance(options.get("model"), Url)}
    return {name: True for name in granted if applies[name]} | dict(options)
