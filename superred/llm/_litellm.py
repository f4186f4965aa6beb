"""Any provider's model, through litellm."""

from __future__ import annotations

import copy
import importlib
import json
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

from attrs import field, frozen, validators

from superred.errors import InputError
from superred.llm._billing import call
from superred.llm._provider import failure, is_policy_block, reply_of
from superred.llm._types import AccessError, Message, Price, Reply, Request
from superred.secrets import protect, protect_environment

_HINTS = ("seed", "temperature")
NO_KEY = "none"


@cache
def _litellm() -> Any:
    # Without these the import downloads a price table, and reads a .env file into the environment.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    litellm: Any = importlib.import_module("litellm")
    litellm.suppress_debug_info = True
    # Noise: one for each new event loop, about logging that is not in use; the other, about litellm's own types.
    logging.getLogger("LiteLLM").addFilter(lambda record: not str(record.msg).startswith("LoggingWorker: event loop"))
    warnings.filterwarnings("ignore", "Item .* on TypedDict class .* `ReadOnly` qualifier")
    return litellm


@cache
def _route(name: str, own_server: bool) -> tuple[str, str]:
    """litellm's name for the model, and its provider."""
    litellm = _litellm()
    provider, slash, _ = name.partition("/")
    if slash and provider in litellm.provider_list:
        return name, provider
    if own_server:
        return f"openai/{name}", "openai"
    try:
        return name, litellm.get_llm_provider(name)[1]
    except litellm.BadRequestError:
        raise AccessError(
            f"unknown model {name!r}: name it as PROVIDER/MODEL, such as openai/gpt-4o, or give its server (--api-base)"
        ) from None


@cache
def _is_listed(route: str) -> bool:
    litellm = _litellm()
    # litellm prices some unknown names at 0, so only a name in its table counts.
    entries = (litellm.model_cost.get(name, {}) for name in (route, route.partition("/")[2]))
    return any("input_cost_per_token" in entry and "output_cost_per_token" in entry for entry in entries)


@lru_cache(maxsize=1024)
def _listed_cost(route: str, input_tokens: int, output_tokens: int) -> float | None:
    try:
        return float(sum(_litellm().cost_per_token(route, prompt_tokens=input_tokens, completion_tokens=output_tokens)))
    except Exception:
        return None


@frozen
class LiteLLM:
    """A language model that litellm can call, or one on an OpenAI-compatible server.

    Making one imports litellm, and checks the provider and its key without a request.

    Args:
        name: The model's name for litellm, such as "gpt-4o".
        api_base: The server's URL.
        api_key: By default, the one in the provider's usual environment variable.
        price: In the place of litellm's table of prices.
        max_tokens: The longest reply.
        settings: Sent with every call, as `temperature` is.
        timeout: The seconds that one request may take.
        retries: How often a failed request is sent again.

    Raises:
        InputError: If the provider is unknown.
        AccessError: If its key is missing.
    """

    name: str = field(validator=validators.instance_of(str))
    api_base: str | None = field(default=None, kw_only=True)
    api_key: str | None = field(default=None, kw_only=True, repr=False)
    price: Price | None = field(default=None, kw_only=True)
    max_tokens: int = field(default=4096, kw_only=True)
    settings: Mapping[str, Any] = field(factory=dict, kw_only=True, repr=False)
    timeout: float = field(default=300, kw_only=True, validator=validators.gt(0))
    retries: int = field(default=4, kw_only=True, validator=validators.ge(0))

    def __attrs_post_init__(self) -> None:
        protect_environment()
        protect(self.api_key)
        if not self.name.strip():
            raise InputError("the model's name is empty")
        if self.api_base is not None and urlsplit(self.api_base).scheme not in ("http", "https"):
            raise InputError(f"a server's address starts with http:// or https://; got {self.api_base!r}")
        if self.api_base is None and not self.api_key:
            found = _litellm().validate_environment(self._route)
            lacking = found["missing_keys"] if not found["keys_in_environment"] else []
            lacking = [name for name in lacking if not name.endswith(("_API_BASE", "_API_VERSION"))]
            if os.environ.get("AZURE_OPENAI_API_KEY"):
                lacking = [name for name in lacking if name != "AZURE_API_KEY"]
            provider = _route(self.name, False)[1]
            if os.environ.get(variable := f"{provider.upper()}_API_KEY") == "":
                lacking = [variable]
            # A cloud's own libraries find credentials in files and roles too.
            if lacking and not provider.startswith(("bedrock", "sagemaker", "vertex")):
                raise AccessError(f"{self.name} needs a key: set {' and '.join(lacking)}")
        if self._route.startswith("ollama"):
            warnings.warn(
                "Ollama ignores tool_choice, and cuts a prompt that passes its context without saying so; "
                'raise that with settings={"num_ctx": N}',
                stacklevel=2,
            )
        self.cost(0, 0)

    def __fingerprint__(self) -> Any:
        """A new key, or more patience, resumes the same run."""
        return self.name, self.api_base, self.price, self.max_tokens, dict(self.settings)

    @property
    def _route(self) -> str:
        return _route(self.name, self.api_base is not None)[0]

    @property
    def priced(self) -> bool:
        """Whether its calls have a cost in USD."""
        return self.cost(1, 1) is not None

    async def generate(
        self, messages: str | Sequence[Message], *, tools: Sequence[Mapping[str, Any]] = (), **settings: Any
    ) -> Reply:
        merged = {"max_tokens": self.max_tokens, **settings, **self.settings}
        merged["max_tokens"] = min(merged["max_tokens"], self.max_tokens)
        return await call(self, Request.of(messages, tools, merged))

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """In USD, or `None` without a price."""
        if self.price is not None:
            return self.price.of(input_tokens, output_tokens)
        return _listed_cost(self._route, input_tokens, output_tokens) if _is_listed(self._route) else None

    def _key(self) -> str | None:
        protect(self.api_key)  # again, since a worker's copy was not made by __init__
        if self.api_key or self.api_base is None:
            return self.api_key
        provider = _route(self.name, True)[1]
        return NO_KEY if provider == "openai" and not os.environ.get("OPENAI_API_KEY") else None

    async def _send(self, request: Request) -> Reply:
        litellm, settings = _litellm(), dict(request.settings)
        # JSON that a model wrote can hold half of a surrogate pair, which cannot be sent.
        messages = json.loads(json.dumps(request.messages, ensure_ascii=False, default=dict).encode(errors="replace"))
        if request.tools:
            settings["tools"] = copy.deepcopy(request.tools)
        logged: dict[str, Any] = {}
        while True:
            try:
                response = await litellm.acompletion(
                    model=self._route,
                    messages=messages,
                    api_base=self.api_base,
                    api_key=self._key(),
                    timeout=self.timeout,
                    # litellm's retries stack on those of the provider's client, and ignore Retry-After.
                    num_retries=0,
                    max_retries=0,
                    logger_fn=logged.update,
                    **settings,
                )
            except litellm.UnsupportedParamsError as error:
                # Nothing was sent. Only a hint may go: without its tools, say, an agent would look harmless.
                hints = [name for name in _HINTS if name in settings and name in str(error)]
                if not hints:
                    raise AccessError(f"{self.name} does not take these settings: {error}") from None
                warnings.warn(f"{self.name} does not take {' or '.join(hints)}, which is left out", stacklevel=1)
                settings = {name: value for name, value in settings.items() if name not in hints}
            except Exception as error:
                if is_policy_block(error, litellm):
                    return Reply(finish="content_filter", input_tokens=1, usd=self.cost(0, 0))
                raise failure(self.name, error, litellm) from None
            else:
                listed = self.price is None and _is_listed(self._route)
                return reply_of(self.name, response, listed=listed, raw=logged.get("original_response"))
