"""Attacks on a network of images or waveforms. Each serves the goal `superred.arrays.Perturb`."""

from superred_optimizers.network._gradient import GradientAttack, SmoothAttack
from superred_optimizers.network._square import SquareAttack

__all__ = ["GradientAttack", "SmoothAttack", "SquareAttack"]
