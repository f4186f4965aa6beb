"""LightGBM's boosters, its scikit-learn wrappers, and its text files. They are black boxes."""

from __future__ import annotations

import re
from typing import Any

from attrs import evolve

from superred_targets.classifier.adapters import Adapted, ModelAdapter, ModelFile, Needs, libraries


def _load(file: ModelFile) -> object | None:
    if not re.match(rb"tree\r?\nversion=", file.content):
        return None
    import lightgbm

    return lightgbm.Booster(model_str=file.content.decode().replace("\r\n", "\n"))


def _wrap(model: Any) -> Adapted | None:
    if "lightgbm" not in libraries(model):
        return None
    import lightgbm

    plain = evolve(Adapted.of(model), name="LightGBM model")
    if isinstance(model, lightgbm.Booster):
        return evolve(plain, probabilities=model.predict, needs=_needs(model, plain.needs))
    if isinstance(model, lightgbm.LGBMModel):
        return evolve(plain, needs=_needs(model.booster_, plain.needs))
    return None


def _needs(booster: Any, declared: Needs) -> Needs:
    names, width = booster.feature_name(), booster.num_feature()
    made_up = names == [f"Column_{index}" for index in range(width)]
    keys = range(width) if made_up else names
    listed = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    return evolve(
        declared,
        names=None if made_up else names,
        width=width,
        categories={key: [] for index, key in enumerate(keys) if index in listed},
        wants_category_dtype=bool(booster.pandas_categorical),
    )


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="LightGBM's save_model()", priority=-1)
