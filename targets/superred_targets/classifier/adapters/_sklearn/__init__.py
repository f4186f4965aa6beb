"""scikit-learn's estimators and any others with a `predict_proba`. A step from another library goes to its adapter."""

from __future__ import annotations

from functools import partial
from typing import Any

from attrs import evolve

from superred_targets.classifier._portable.kinds import final
from superred_targets.classifier._portable.sklearn import read
from superred_targets.classifier.adapters import Adapted, ModelAdapter, adapt
from superred_targets.classifier.adapters._interface import as_adapted
from superred_targets.classifier.adapters._lookup import read_part
from superred_targets.classifier.adapters._sklearn.internals import read_members, read_score


def _wrap(model: Any) -> Adapted | None:
    reading = read(model, read_part)
    if reading is None:
        return None
    own = as_adapted(reading, internals=partial(read_members, model), score_internals=partial(read_score, model))
    if final(model) is model:
        return own
    last = adapt(final(model))
    return evolve(own, elsewhere=last.elsewhere, close=last.close, quota=last.quota, files=last.files)


# After the others that wrap, since their models often have a predict_proba too.
ADAPTER = ModelAdapter(wrap=_wrap, priority=-3)
