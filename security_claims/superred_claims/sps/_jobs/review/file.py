"""A review's file: the intended use, the audits to run, and the risks that someone has accepted."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import chdir
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pandas as pd
from attrs import asdict, evolve, field, frozen

from superred import InputError
from superred.files import parse_toml, read_text
from superred.settings import plain_key, spelt, structured
from superred_claims._tables.long import open_table
from superred_claims.sps._engine.acceptances import EVERYTHING, finding_of
from superred_claims.sps._jobs.review import card_form
from superred_claims.sps._jobs.review.acceptances import Acceptance
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import BY_SPELLING, CONSENTS, OPTIONS, Request
from superred_claims.sps._request.rules import checked_request
from superred_claims.sps._request.spelling import as_keys
from superred_claims.sps._request.url import Url
from superred_claims.sps._sections.verdict import LOW_SCORE
from superred_claims.sps._subjects.tables import find, pick, two_parts

_KEYS = tuple(key for key, option in BY_SPELLING.items() if option.applies & For.AUDIT)
_ONLY_TEST = "test"
# Without one of these a model would be audited on other rows or another outcome, under the same table's name.
_NEVER_LEFT_OUT = ("model", "variant", "where", "time", "horizon")
_CARD_FIELDS = {"purpose": "IntendedUseAndWorkflow", "population": "TargetedPatientPopulation"}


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
    card: Mapping[str, str | Mapping[str, str]] | None = None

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
    models: Sequence[str] = ()
    columns: Sequence[str] = ()


@frozen(kw_only=True)
class _Content:
    """The file as it was typed. A model or a test table is a path, or a table of options."""

    use: _Use = _Use()
    audit: Mapping[str, Any] = field(factory=dict)
    models: Mapping[str, str | Mapping[str, Any]] = field(factory=dict)
    tests: Mapping[str, str | Mapping[str, Any]] = field(factory=lambda: {_ONLY_TEST: {}})
    accept: Mapping[str, _Risk | list[_Risk]] = field(factory=dict)


@frozen(kw_only=True)
class ReviewFile:
    """`audits` are the requests, by model and then by table. Their paths are relative to `path`'s folder.

    `cards` has, by model, the fields of its card that the file states.
    """

    path: Path
    use: Mapping[str, Any]
    audits: Mapping[str, Mapping[str, Request]]
    acceptances: tuple[Acceptance, ...]
    cards: Mapping[str, Mapping[str, str]]

    @classmethod
    def load(cls, path: Path, granted: Collection[str] = ()) -> ReviewFile:
        """`granted` are those of `CONSENTS` that whoever runs the review has given."""
        text, whole = read_text(path), path.expanduser().resolve()
        try:
            content = structured(_Content, parse_toml(text))
            use = asdict(content.use, filter=lambda _, value: value is not None)
            common = _merged(_implied(use), _options(content.audit, "[audit]"))
            models, tests = _named(content.models, "models", "model"), _named(content.tests, "tests", "test")
            acceptances = tuple(_acceptances(content.accept, common, models, tests))
            cards = _cards(use, models)
            with chdir(whole.parent):
                audits = {
                    model: {test: _request(common, own, tests[test], f"{model} on {test}", granted) for test in tests}
                    for model, own in models.items()
                }
            _check_all_are_taken([common, *tests.values()], audits)
        except RecursionError:
            raise InputError(f"{path}: it is nested too deeply") from None
        except ValueError as error:
            raise InputError(f"{path}: {as_keys(str(error))}") from None
        return cls(path=whole, use=use, audits=audits, acceptances=acceptances, cards=cards)

    def renamed(self, names: Mapping[str, str]) -> ReviewFile:
        """With these new `names` for its models."""
        return evolve(
            self,
            audits={names[model]: each for model, each in self.audits.items()},
            cards={names[model]: each for model, each in self.cards.items()},
            acceptances=tuple(
                evolve(each, models=[names[model] for model in each.models]) for each in self.acceptances
            ),
        )


def _implied(use: Mapping[str, Any]) -> dict[str, Any]:
    """The options that `[use]` stands for."""
    return {"set": dict(zip(("prevalence.lowest", "prevalence.highest"), use.get("event_rate", ()), strict=False))}


def _check_models(named: Collection[str], models: Collection[str], where: str) -> None:
    for name in named:
        if name not in models:
            raise InputError(f"{where}: there is no model {name!r}; the models are {', '.join(models)}")


def _acceptances(
    risks: Mapping[str, _Risk | list[_Risk]],
    common: Mapping[str, Any],
    models: Mapping[str, Mapping[str, Any]],
    tests: Mapping[str, Mapping[str, Any]],
) -> Iterator[Acceptance]:
    """Those of `[accept]`, and then those of each `accept` key."""

    def made(key: str, columns: Sequence[str] = (), **more: Any) -> Acceptance:
        _, colon, name = key.partition(":")
        return Acceptance(finding=finding_of(key), columns=[name.strip(), *columns] if colon else columns, **more)

    for key, given in risks.items():
        for risk in given if isinstance(given, list) else [given]:
            _check_models(risk.models, models, f"[accept.{key}]")
            each = made(key, **asdict(risk))
            is_for_whole_models = each.models and not each.columns and each.finding != LOW_SCORE
            yield evolve(each, columns=[EVERYTHING]) if is_for_whole_models else each
    scopes: list[tuple[Mapping[str, Any], dict[str, Any]]] = [(common, {})]
    scopes += [(options, {"tables": [name]}) for name, options in tests.items()]
    scopes += [(options, {"models": [name]}) for name, options in models.items()]
    for options, scope in scopes:
        yield from (made(key, reason=reason, **scope) for key, reason in options.get("accept", {}).items())


def _cards(use: Mapping[str, Any], models: Collection[str]) -> dict[str, dict[str, str]]:
    """A field's text is for every model, or is a table by model. A key may have underscores between its words."""
    fields = {name: use[key] for key, name in _CARD_FIELDS.items() if key in use}
    joined = {plain_key(key).replace("_", ""): text for key, text in use.get("card", {}).items()}
    fields |= spelt(joined, card_form.FIELDS, "[use.card]")
    cards: dict[str, dict[str, str]] = {model: {} for model in models}
    for name, given in fields.items():
        by_model = dict.fromkeys(models, given) if isinstance(given, str) else given
        _check_models(by_model, models, f"[use.card] {name}")
        for model, text in by_model.items():
            cards[model][name] = text.strip()
    return cards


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
        if not options.keys() & {"model", "variant"}:
            options = _of_a_log(options)
        taken = {name: value for name, value in options.items() if name in of_model or _is_taken(name, options)}
        return checked_request(_with_consents(taken, granted))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _of_a_log(options: Mapping[str, Any]) -> dict[str, Any]:
    """Of the tables that a log shares with models, it takes the test rows alone."""
    request = Request.of(options)
    tables = request.tables
    is_split = tables.test is None and tables.data is not None
    sheet = tables.sheet("data" if is_split else "test")
    options = {**options, "sheets": {"test": sheet} if sheet else {}}
    if not is_split:
        return options
    table = open_table(tables.data, label=str(request.outcome.label), sheet=sheet)
    marks = pd.DataFrame()
    if tables.split is not None:
        pick(table.header, [tables.split], "whole", "named by --split")
        [marks[tables.split]] = table.read([find(table.header, tables.split)])
    _, test = two_parts(marks, tables.split, [])
    where = {**tables.where, tables.split: marks.loc[test.index, tables.split].unique().tolist()}
    return {**options, "data": None, "split": None, "test": tables.data, "where": where}


def _is_taken(name: str, options: Mapping[str, Any]) -> bool:
    """Whether the model that these `options` describe takes a key that it shares with others."""
    option, is_served = OPTIONS[name], isinstance(options.get("model"), Url)
    subject = Request.of(options).subject if options.keys() & {"model", "variant"} else For.LOG
    if option.part == "service":
        return is_served
    if option.part == "hosting" and is_served:
        return name == "timeout"
    return name in _NEVER_LEFT_OUT or bool(option.applies & subject)


def _check_all_are_taken(shared: Sequence[Mapping[str, Any]], audits: Mapping[str, Mapping[str, Request]]) -> None:
    requests = [request for by_table in audits.values() for request in by_table.values()]
    taken = {name for request in requests for name in (*request.given, *request.declined)}
    if any("data" in options for options in shared):
        taken |= {"data", "split"}  # a log has them as its `test` and `where`
    for name in dict.fromkeys(name for options in shared for name in Request.of(options).given if name not in taken):
        if name == "fail_under":
            raise InputError("no model here has a score for --fail-under to gate on; its gate is --require")
        warnings.warn(f"no model of the review takes `{name}`", stacklevel=2)


def _with_consents(options: Mapping[str, Any], granted: Collection[str]) -> dict[str, Any]:
    """A file may come from anyone, so it can withhold a consent and cannot give one."""
    for name in CONSENTS:
        if options.get(name) and name not in granted:
            raise InputError(
                f"a file cannot grant `{name}` by itself; if you agree, give the command {OPTIONS[name].flag}"
            )
    applies = {"trust_pickle": "model" in options, "send_rows": isinstance(options.get("model"), Url)}
    return {name: True for name in granted if applies[name]} | dict(options)
