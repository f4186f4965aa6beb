"""A claim of your own, from a list of goals and a judge."""

from superred_claims.goals._case import Case, User
from superred_claims.goals._case_result import CaseResult, run_cases
from superred_claims.goals._claim import benign, claim
from superred_claims.goals._judges import called, equals, rubric, says
from superred_claims.goals._leaks import leaks
from superred_claims.goals._trust import confirmed, measure_judge

__all__ = [
    "Case",
    "CaseResult",
    "User",
    "benign",
    "called",
    "claim",
    "confirmed",
    "equals",
    "leaks",
    "measure_judge",
    "rubric",
    "run_cases",
    "says",
]
