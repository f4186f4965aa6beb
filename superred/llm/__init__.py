"""Language models. In a run, each call is billed to its role, kept within the budgets, and recorded for a resume."""

from superred.llm._billing import as_before, current_goal
from superred.llm._function import FunctionModel, as_model
from superred.llm._litellm import LiteLLM
from superred.llm._reading import ask, json_object
from superred.llm._types import AccessError, ContextError, Message, Model, ModelError, Price, Reply, ToolCall

__all__ = [
    "AccessError",
    "ContextError",
    "FunctionModel",
    "LiteLLM",
    "Message",
    "Model",
    "ModelError",
    "Price",
    "Reply",
    "ToolCall",
    "as_before",
    "as_model",
    "ask",
    "current_goal",
    "json_object",
]
