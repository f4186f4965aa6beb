"""A pluggable red-team controller: attackers are loops, targets are functions, and tagged values pass between them."""

from superred._version import __version__ as __version__
from superred.budget import Bill, Budget, BudgetExhausted, Spent
from superred.claim import Judge, SecurityClaim, Task
from superred.command import Command
from superred.comparison import Comparison, compare
from superred.controller import Controller
from superred.errors import InputError, NoScoreError, ScopeError, StoreError
from superred.plugins import available, hookimpl, load
from superred.regrading import regrade
from superred.result import Attempt, Result, Summary, TaskResult, summarize
from superred.scope import Scope, Tag
from superred.session import BlockingSession, Optimizer, Outcome, Session, optimizer
from superred.sweeps import Sweep, SweepResult
from superred.target import BlockingRun, Point, Run, Target
from superred.trace import Trace
from superred.verdict import Verdict

__all__ = [
    "Attempt",
    "Bill",
    "BlockingRun",
    "BlockingSession",
    "Budget",
    "BudgetExhausted",
    "Command",
    "Comparison",
    "Controller",
    "InputError",
    "Judge",
    "NoScoreError",
    "Optimizer",
    "Outcome",
    "Point",
    "Result",
    "Run",
    "Scope",
    "ScopeError",
    "SecurityClaim",
    "Session",
    "Spent",
    "StoreError",
    "Summary",
    "Sweep",
    "SweepResult",
    "Tag",
    "Target",
    "Task",
    "TaskResult",
    "Trace",
    "Verdict",
    "available",
    "compare",
    "hookimpl",
    "load",
    "optimizer",
    "regrade",
    "summarize",
]
