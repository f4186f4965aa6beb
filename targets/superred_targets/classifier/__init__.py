"""A binary classifier on a table, as a target."""

from superred_targets.classifier._conformance import check_adapter
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._own_code import own_code, reachable
from superred_targets.classifier._platt import platt_scaled
from superred_targets.classifier._target import ClassifierTarget
from superred_targets.classifier.adapters import Needs
from superred_targets.classifier.adapters._hosted import load_hosted
from superred_targets.classifier.adapters._lookup import needs
from superred_targets.classifier.adapters._reduced import AnyOf, ByHorizon, OneOutput, OverCutoff
from superred_targets.classifier.adapters._served import ServedModel
from superred_targets.classifier.adapters._sklearn.in_front import behind

__all__ = [
    "AnyOf",
    "ByHorizon",
    "Classifier",
    "ClassifierTarget",
    "Needs",
    "OneOutput",
    "OverCutoff",
    "ServedModel",
    "behind",
    "check_adapter",
    "load_hosted",
    "needs",
    "own_code",
    "platt_scaled",
    "reachable",
]
