"""skops files, which need no trust if all their types are known to be safe."""

from __future__ import annotations

import io
import zipfile

from superred import InputError
from superred_targets.classifier.adapters import ModelAdapter, ModelFile

# What ordinary classifiers need beyond the types that skops trusts. None imports, evaluates or opens anything.
SAFE_TYPES = frozenset(
    {
        "builtins.object",
        "functools.partial",
        "numpy.dtype",
        "numpy.number",
        "sklearn._loss.link.HalfLogitLink",
        "sklearn._loss.link.Interval",
        "sklearn._loss.link.LogitLink",
        "sklearn._loss.loss.ExponentialLoss",
        "sklearn._loss.loss.HalfBinomialLoss",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.calibration._TemperatureScaling",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.feature_selection._univariate_selection.chi2",
        "sklearn.feature_selection._univariate_selection.f_classif",
        "sklearn.metrics._ranking.roc_auc_score",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.metrics._scorer._Scorer",
        "sklearn.model_selection._split.KFold",
        "sklearn.model_selection._split.StratifiedKFold",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils.validation.check_array",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
        "xgboost.sklearn.XGBRFClassifier",
    }
)


def _load(file: ModelFile) -> object | None:
    data = file.content
    if not data.startswith(b"PK\x03\x04") or "schema.json" not in zipfile.ZipFile(io.BytesIO(data)).namelist():
        return None
    import skops.io

    types = skops.io.get_untrusted_types(data=data)
    unknown = [name for name in types if name not in SAFE_TYPES]
    if unknown and not file.trust_pickle:
        raise InputError(
            f"this skops file needs the types {unknown}, which could run code; "
            "pass --trust-pickle if you trust its source"
        )
    model: object = skops.io.loads(data, trusted=types)
    return model


ADAPTER = ModelAdapter(load=_load, formats="skops", priority=-1)
