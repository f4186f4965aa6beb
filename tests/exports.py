"""Writing scikit-learn's models as ONNX, as users do."""

from unittest.mock import patch

from sklearn import linear_model

# skl2onnx 1.20 imports these by name, and scikit-learn 1.10 has dropped them. No test exports one.
_DROPPED = ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor")


def to_onnx(model, sample):
    """The bytes of an ONNX file."""
    stand_ins = {name: type(name, (), {}) for name in _DROPPED if not hasattr(linear_model, name)}
    with patch.dict(vars(linear_model), stand_ins):
        import skl2onnx
    return skl2onnx.to_onnx(model, sample).SerializeToString()
