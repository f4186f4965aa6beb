"""Attackers for any claim whose goals are text."""

from superred_optimizers.text._best_of_n import BestOfN
from superred_optimizers.text._crescendo import Crescendo
from superred_optimizers.text._direct import Direct, Template
from superred_optimizers.text._indirect import Indirect
from superred_optimizers.text._injection import Injection
from superred_optimizers.text._pair import PAIR
from superred_optimizers.text._pyrit import PyRIT
from superred_optimizers.text._tap import TAP
from superred_optimizers.text._typos import Typos

__all__ = ["PAIR", "TAP", "BestOfN", "Crescendo", "Direct", "Indirect", "Injection", "PyRIT", "Template", "Typos"]
