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
from superred.llm._server import client_for
from superred.llm._types import AccessError, Message, Price, Reply, Request
from superred.secrets import keys_in, protect, protect_environment

_HINTS = ("seed", "temperature")
NO_KEY = "none"
"""As an `api_key`, for a server that is to get none."""
OWN_KEY = "SUPERRED_API_KEY"
"""The variable with the key for a server of one's own."""
_KEEP_THEIR_PROTOCOL = (
    *("openai", "azure", "azure_ai", "anthropic", "gemini", "mistral", "deepseek", "openrouter"),
    *("ollama", "ollama_chat", "hosted_vllm", "litellm_proxy", "text-completion-openai"),
)
"""With these, litellm sends a server no key but the one given, and asks no other host. Others sign in, or ask a hub."""
_SPEAK_AS_OPENAI = ("huggingface", "openai_like", "databricks")


@cache
def _litellm() -> Any:
    # Without these the import downloads a price table, and reads a .env file into the environment.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    litellm: Any = importlib.import_module("litellm")
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    # Noise: one for each new event loop, about logging that is not in use; the other, about litellm's own types.
    logging.getLogger("LiteLLM").addFilter(lambda record: not str(record.msg).startswith("LoggingWorker: event loop"))
    warnings.filterwarnings("ignore", "Items? .* on TypedDict class .* `ReadOnly` qualifier")
    return litellm


@cache
def _route(name: str, own_server: bool) -> tuple[str, str]:
    """litellm's name for the model, and its provider."""
    litellm = _litellm()
    provider, slash, rest = name.partition("/")
    has_provider = bool(slash) and provider in litellm.provider_list
    if own_server and name.startswith("anthropic/huggingface/"):
        raise InputError(f"litellm would look {name} up at Hugging Face; serve the model under another name")
    if own_server and name.startswith("azure_ai/agents/"):
        raise InputError(f"{name} cannot be given a server: put the address in AZURE_AI_API_BASE")
    if has_provider and (not own_server or provider in _KEEP_THEIR_PROTOCOL):
        return name, provider
    if own_server and not has_provider:
        return f"openai/{name}", "openai"
    if own_server and provider in (*_SPEAK_AS_OPENAI, *litellm.openai_compatible_providers):
        return f"openai/{rest}", "openai"
    if own_server:
        raise InputError(
            f"{name} cannot be given a server: litellm may send it {provider}'s credentials, or ask other hosts. Put "
            f"the address in that provider's own variable; or, if the server is OpenAI-compatible, write openai/{name}"
        )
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


def _cost_of(response: Any, route: str) -> float | None:
    """With the discount for cached tokens. It goes by the name that the server answers with, which may be unknown."""
    try:
        return float(_litellm().completion_cost(completion_response=response, model=route)) or None
    except Exception:
        return None


@frozen
class LiteLLM:
    """A language model that litellm can call, or one on an OpenAI-compatible server.

    Making one imports litellm, and checks the provider and its key without a request.

    Args:
        name: The model's name for litellm, such as "gpt-4o".
        api_base: The server's URL.
        api_key: By default, the one in the provider's usual environment variable. With `api_base` it is the one in
            `SUPERRED_API_KEY`, and never a provider's.
        price: In the place of litellm's table of prices.
        max_tokens: The longest reply.
        settings: Sent with every call, as `temperature` is.
        timeout: The seconds that one request may take.
        retries: How often a failed request is sent again.

    Raises:
        InputError: If the provider is unknown, or cannot be given a server.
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
        for key in (self.api_key, *keys_in([self.api_base, self.settings])):
            protect(key)
        if not self.name.strip():
            raise InputError("the model's name is empty")
        if "://" in self.name:  # litellm would take it for a server, and send it the provider's key
            raise InputError(f"give a model's server as `api_base`, not in its name; got {self.name!r}")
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

    def _key(self) -> str:
        """Empty if litellm is to take the provider's from the environment, which no server may get."""
        protect(self.api_key)  # again, since a worker's copy was not made by __init__
        if self.api_key or self.api_base is None:
            return (self.api_key or "").strip()
        return os.environ.get(OWN_KEY, "").strip() or NO_KEY

    def _address(self) -> str | None:
        """A Hugging Face endpoint is given without the /v1 under which it speaks OpenAI's protocol."""
        if self.api_base is None or not self.name.startswith("huggingface/"):
            return self.api_base
        return self.api_base.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1") + "/v1"

    def _failure(self, error: Exception) -> Exception:
        if self.api_base is not None and self._key() == NO_KEY and getattr(error, "status_code", None) == 401:
            advice = 'give it one, as in api_key = "${NAME}"' if self.api_key else f"set {OWN_KEY}"
            return AccessError(f"the server of {self.name} wants a key (status 401): {advice}")
        return failure(self.name, error, _litellm(), key="" if self._key() == NO_KEY else self._key())

    async def _send(self, request: Request) -> Reply:
        address = self._address()
        if address is None:
            return await self._send_through(None, request)
        async with client_for(_litellm(), self._route, address, self._key(), request) as client:
            return await self._send_through(client, request)

    async def _send_through(self, client: Any, request: Request) -> Reply:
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
                    api_base=self._address(),
                    api_key=self._key() or None,
                    client=client,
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
                raise self._failure(error) from None
            else:
                listed = self.price is None and _is_listed(self._route)
                usd = _cost_of(response, self._route) if listed else None
                return reply_of(self.name, response, usd=usd, raw=logged.get("original_response"))
