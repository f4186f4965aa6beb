"""A run file may come from someone else, so it gets only the keys that it names in plain sight."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from superred import InputError
from superred.llm import LiteLLM
from superred.secrets import protect
from superred_claims.goals._spelling import strings

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SETTINGS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "stop", "max_tokens", "max_completion_tokens", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty", "repeat_penalty", "response_format", "user"),
    *("reasoning_effort", "thinking", "verbosity", "chat_template_kwargs", "tool_choice", "parallel_tool_calls"),
    *("safety_settings", "service_tier", "num_ctx", "api_version", "extra_body"),
)
"""litellm's other keywords include many that send a call, or a log of it, elsewhere with the provider's key."""
_READ_BY_LITELLM = ("os.environ/", "oidc/")


def check_variables(parsed: Mapping[str, Any], text: str) -> None:
    """TOML's escapes must not hide the name of a variable from whoever reads the file's `text`."""
    for value in strings(parsed):
        for variable in _VARIABLE.finditer(value):
            if variable[0] not in text:
                raise InputError(f"write {variable[0]} without escapes, so that a reader sees what the file takes")
        if value.startswith(_READ_BY_LITELLM):
            raise InputError(f"write a variable as ${{NAME}}; got {value!r}")


def check_settings(settings: object, model: object) -> None:
    """A file's `settings` may shape the reply of `model`, and may not choose where the call goes."""
    if not isinstance(settings, Mapping):
        raise InputError(f"settings is a table, as in {{ temperature = 0 }}; got {settings!r}")
    has_server = isinstance(model, LiteLLM) and model.api_base is not None
    for name in settings:
        if name not in _SETTINGS and not (has_server and name == "extra_headers"):
            raise InputError(
                f"a file cannot have the setting {name!r}: give a server as the model's api_base, a cloud's region in "
                f"its variable, and further fields of the request under extra_body. It can have {', '.join(_SETTINGS)}"
            )


def with_variables(value: Any) -> Any:
    """A model's `api_key` or `settings`, with each `${NAME}` filled in."""
    if isinstance(value, Mapping):
        return {name: with_variables(each) for name, each in value.items()}
    if isinstance(value, list):
        return [with_variables(each) for each in value]
    return _VARIABLE.sub(_value_of, value) if isinstance(value, str) else value


def _value_of(variable: re.Match[str]) -> str:
    value = os.environ.get(variable[1])
    if not value:
        raise InputError(f"set the environment variable {variable[1]}")
    protect(value)
    return value
