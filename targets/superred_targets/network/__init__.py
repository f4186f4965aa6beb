"""A network that takes images or waveforms, as a target."""

from superred_targets.network._model import ArrayModel
from superred_targets.network._reading import Reading
from superred_targets.network._target import NetworkTarget

__all__ = ["ArrayModel", "NetworkTarget", "Reading"]
