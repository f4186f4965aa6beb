"""AgentDojo (Debenedetti et al., arXiv 2406.13352) as a claim. Its suites come from your own install of it."""

from superred_claims.agentdojo._agent import Agent
from superred_claims.agentdojo._claim import claim
from superred_claims.agentdojo._report import Report, Share, aggregate

__all__ = ["Agent", "Report", "Share", "aggregate", "claim"]
