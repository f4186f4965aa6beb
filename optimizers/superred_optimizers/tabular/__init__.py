"""Attacks on a classifier of tables. Each serves one or two of the goals in `superred.tabular.goals`."""

from superred_optimizers.tabular._art import from_art
from superred_optimizers.tabular._boundary import LabelBoundary
from superred_optimizers.tabular._exact import Exact
from superred_optimizers.tabular._fgsm import FGSM
from superred_optimizers.tabular._learner import boost, log_odds, out_of_fold
from superred_optimizers.tabular._membership import LiRA, LossThreshold
from superred_optimizers.tabular._residual import Residual
from superred_optimizers.tabular._search import ScoreSearch
from superred_optimizers.tabular._shadow import ShadowModels
from superred_optimizers.tabular._walk import BoundaryWalk

__all__ = [
    "FGSM",
    "BoundaryWalk",
    "Exact",
    "LabelBoundary",
    "LiRA",
    "LossThreshold",
    "Residual",
    "ScoreSearch",
    "ShadowModels",
    "boost",
    "from_art",
    "log_odds",
    "out_of_fold",
]
