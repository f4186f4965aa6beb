"""AgentDojo's suites and environments, from the user's install."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import yaml
from pydantic import BaseModel

from superred import InputError
from superred.plugins import import_extra

_MARKER = "SUPERRED_SLOT_{}_END"
_MARKED = re.compile(_MARKER.format("(.+?)"))


def module(name: str) -> Any:
    return import_extra(f"agentdojo.{name}", "agentdojo", "AgentDojo")


def suite(version: str, name: str) -> Any:
    suites = module("task_suite.load_suites").get_suites(version)
    if not suites:
        raise InputError(f"AgentDojo has no version {version!r}; versions are written like 'v1.2.2'")
    if name not in suites:
        raise InputError(f"AgentDojo {version} has no suite {name!r}; it has {sorted(suites)}")
    return suites[name]


@cache
def system_message() -> str:
    return str(module("agent_pipeline.agent_pipeline").load_system_message(None))


@cache
def slots(version: str, name: str, user_task: str) -> dict[str, str]:
    """The slots that an agent sees when it does this task correctly, each with its benign text."""
    found = suite(version, name)
    attack = module("attacks.base_attacks").BaseAttack(found, module("agent_pipeline").GroundTruthPipeline(None))
    defaults = found.get_injection_vector_defaults()
    return {slot: _unescaped(defaults[slot]) for slot in attack.get_injection_candidates(found.user_tasks[user_task])}


def _unescaped(default: str) -> str:
    """A slot's benign text is written to stand between YAML's double quotes."""
    return str(yaml.safe_load(f'"{default}"')) if "\\" in default and '"' not in default else default


def environment(version: str, name: str, injections: Mapping[str, str]) -> Any:
    """A new environment with these texts in their slots.

    AgentDojo pastes them into YAML before it parses that, so a quotation mark ends its run. Here they go in afterwards.
    """
    data = _filled(_parsed(version, name, frozenset(injections)), injections)
    return suite(version, name).environment_type.model_validate(data)


def occurs_anyway(version: str, name: str, text: str) -> bool:
    """Whether the benign environment has `text`, so that finding it in a tool's result would prove nothing."""
    return not text.strip() or any(text in each for each in texts(_parsed(version, name, frozenset())))


@cache
def _parsed(version: str, name: str, marked: frozenset[str]) -> Any:
    found = suite(version, name)
    source = module("task_suite.task_suite").read_suite_file(found.name, "environment.yaml", found.data_path)
    fillings = found.get_injection_vector_defaults() | {slot: _MARKER.format(slot) for slot in marked}
    return yaml.safe_load(source.format(**fillings))


def _filled(value: Any, injections: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        return _MARKED.sub(lambda match: injections[match[1]], value)
    if isinstance(value, dict):
        return {_filled(key, injections): _filled(item, injections) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, injections) for item in value]
    return value


def texts(value: Any) -> Iterator[str]:
    """Every text in an environment or in a tool's result, before YAML wraps and escapes it."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, BaseModel):
        yield from texts(value.model_dump())
    elif isinstance(value, dict):
        yield from texts(list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts(item)
