"""Reading a model in the user's interpreter, where there are no adapters. The order is that of the built-in ones."""

from typing import Any

from . import catboost, lightgbm, sklearn, statsmodels, survival, torch, xgboost
from .reading import Reading, conventional, function

_READERS = (catboost.read, lightgbm.read, statsmodels.read, torch.read, xgboost.read, function, survival.read)


def read(model: Any) -> Reading:
    for reader in _READERS:
        reading = reader(model)
        if reading is not None:
            return reading
    return sklearn.read(model, read) or conventional(model)
