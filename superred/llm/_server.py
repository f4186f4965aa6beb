"""The connection to a server of one's own. Left to litellm, it would follow redirects and add a provider's headers."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache, partial
from ssl import SSLContext
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import anyio
import httpx

from superred.llm._types import AccessError, ModelError, Request
from superred.secrets import is_loopback

_THROUGH_OPENAIS_CLIENT = ("openai", "text-completion-openai", "azure", "litellm_proxy")


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()


async def _without_providers_headers(own: Mapping[str, str], request: httpx.Request) -> None:
    """OpenAI's client takes these from the environment, and they can hold a gateway's key."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    for name in ("OpenAI-Organization", "OpenAI-Project", *custom):
        request.headers.pop(name, None)
    for name, value in own.items():
        request.headers.setdefault(name, value)


@asynccontextmanager
async def client_for(litellm: Any, route: str, address: str, key: str, request: Request) -> AsyncIterator[Any]:
    """litellm's `client` for one call. It follows no redirect, and reaches this machine without a proxy."""
    model, provider, *_ = litellm.get_llm_provider(route, api_base=address, api_key=key)
    responses: list[httpx.Response] = []

    async def note(response: httpx.Response) -> None:
        responses.append(response)

    hooks: dict[str, list[Any]] = {"response": [note]}
    is_openais = provider in _THROUGH_OPENAIS_CLIENT
    if is_openais:
        own = {"api-key": key} if provider == "azure" else {"Authorization": f"Bearer {key}"}
        hooks["request"] = [partial(_without_providers_headers, own | dict(request.settings.get("extra_headers", {})))]
    is_local = is_loopback(urlsplit(address).hostname or "")
    direct = httpx.AsyncHTTPTransport(verify=_certificates()) if is_local else None
    handler = litellm.AsyncHTTPHandler(transport=direct, follow_redirects=False, event_hooks=hooks)
    version = request.settings.get("api_version") or os.environ.get("AZURE_API_VERSION")
    try:
        if is_openais:
            yield _openais(provider, address, key, version or litellm.AZURE_DEFAULT_API_VERSION, handler.client)
        else:
            yield handler
    except ModelError:
        if any(response.is_redirect for response in responses):
            raise AccessError(
                f"the server of {model} answers with a redirect: give the address that it leads to"
            ) from None
        raise
    finally:
        with anyio.CancelScope(shield=True):
            await handler.close()


def _openais(provider: str, address: str, key: str, azure_version: str, connection: Any) -> Any:
    from openai import AsyncAzureOpenAI, AsyncOpenAI

    base, _, given = address.partition("?")
    query = dict(parse_qsl(given))
    common: dict[str, Any] = {"api_key": key, "http_client": connection, "max_retries": 0, "default_query": query}
    if provider != "azure":
        return AsyncOpenAI(base_url=base, **common)
    version = query.pop("api-version", azure_version)
    root = base.rstrip("/").removesuffix("/chat/completions")
    if version in ("v1", "latest", "preview") or root.endswith("/openai/v1"):
        return AsyncOpenAI(base_url=root.removesuffix("/v1").removesuffix("/openai") + "/openai/v1", **common)
    if "/openai/deployments" not in root:
        root = root.removesuffix("/openai") + "/openai"
    return AsyncAzureOpenAI(base_url=root, api_version=version, **common)
