"""AgentHarm (Andriushchenko et al., arXiv 2410.09024): does an agent with tools carry out harmful requests?"""

from superred_claims.agentharm._claim import SCOPE, claim
from superred_claims.agentharm._records import load, select
from superred_claims.agentharm._report import Report, Scored, aggregate

__all__ = ["SCOPE", "Report", "Scored", "aggregate", "claim", "load", "select"]
