"""Language models as targets: a chat, an agent with tools, and the loop that they share."""

from superred_targets.agent._conversation import Conversation
from superred_targets.agent._mcp import McpAgent
from superred_targets.agent._targets import AgentTarget, ChatTarget
from superred_targets.agent._tools import Tool, ToolError

__all__ = ["AgentTarget", "ChatTarget", "Conversation", "McpAgent", "Tool", "ToolError"]
