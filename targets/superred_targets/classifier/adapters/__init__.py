"""Model adapters. Each teaches superred one library: how to load its files, and how to ask and read its models.

They are plugins (`superred_adapters`). The built-in ones, a file or folder each, arrive by that hook too.
"""

from superred_targets.classifier._features import Features, Opaque, kind_of
from superred_targets.classifier._own_code import Unavailable
from superred_targets.classifier._scores import linear_score, logistic
from superred_targets.classifier._splits import Tree, TreeRules, tree_score
from superred_targets.classifier.adapters._files import load_model
from superred_targets.classifier.adapters._interface import (
    Adapted,
    ModelAdapter,
    ModelFile,
    Needs,
    Quota,
    libraries,
    require,
)
from superred_targets.classifier.adapters._lookup import adapt

__all__ = [
    "Adapted",
    "Features",
    "ModelAdapter",
    "ModelFile",
    "Needs",
    "Opaque",
    "Quota",
    "Tree",
    "TreeRules",
    "Unavailable",
    "adapt",
    "kind_of",
    "libraries",
    "linear_score",
    "load_model",
    "logistic",
    "require",
    "tree_score",
]
