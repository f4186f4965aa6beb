"""A binary classifier on a table, as a target."""

from superred_targets.classifier._columns import Columns
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._needs import Needs, needs
from superred_targets.classifier._platt import platt_scaled
from superred_targets.classifier._target import ClassifierTarget

__all__ = ["Classifier", "ClassifierTarget", "Columns", "Needs", "needs", "platt_scaled"]
