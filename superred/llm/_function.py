"""A Python function as a model, and the other short ways to give one."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from attrs import Factory, field, frozen, validators

from superred._engine.threads import in_thread, is_async
from superred.errors import InputError
from superred.llm._billing import call
from superred.llm._litellm import LiteLLM
from superred.llm._types import Message, Model, Price, Reply, Request


@frozen
class FunctionModel:
    """A function of your own as a language model, so that its calls are billed and capped.

    Args:
        function: From `messages` to text or a `Reply`, sync or async. It also gets `tools`, if it has that parameter.
            It may raise `ModelError(..., transient=True)` to be tried again.
        name: For reports; by default, the function's.
        price: Without one it cannot run under a limit in USD. `Price(0, 0)` says that it is free.
        max_tokens: The longest reply that a budget must allow for.
        retries: How often a transient failure is tried again.
    """

    function: Callable[..., Any] = field(validator=validators.is_callable())
    name: str = field(
        default=Factory(lambda self: getattr(self.function, "__name__", "function"), takes_self=True), kw_only=True
    )
    price: Price | None = field(default=None, kw_only=True)
    max_tokens: int = field(default=4096, kw_only=True)
    retries: int = field(default=4, kw_only=True, validator=validators.ge(0))

    async def generate(
        self, messages: str | Sequence[Message], *, tools: Sequence[Mapping[str, Any]] = (), **settings: Any
    ) -> Reply:
        return await call(self, Request.of(messages, tools, {"max_tokens": self.max_tokens, **settings}))

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """In USD, or `None` without a price."""
        return None if self.price is None else self.price.of(input_tokens, output_tokens)

    async def _send(self, request: Request) -> Reply:
        taken = inspect.signature(self.function).parameters
        offered = {"tools": request.tools, **request.settings}
        bound = partial(
            self.function, copy.deepcopy(request.messages), **{name: offered[name] for name in offered if name in taken}
        )
        answer = bound() if is_async(self.function) else await in_thread(lambda _: bound())
        answer = await answer if inspect.isawaitable(answer) else answer
        if not isinstance(answer, str | Reply):
            raise TypeError(f"the model {self.name} must return text or a Reply; got {type(answer).__name__}")
        return Reply(answer) if isinstance(answer, str) else answer


def as_model(model: Model | str | Callable[..., Any]) -> Model:
    """A name becomes a `LiteLLM`, and a function a `FunctionModel`."""
    if isinstance(model, str):
        return LiteLLM(model)
    if hasattr(model, "generate"):
        return model  # type: ignore[return-value]
    if callable(model):
        return FunctionModel(model)
    raise InputError(f"a model is a name, a function of the messages, or has `generate`; got {type(model).__name__}")
