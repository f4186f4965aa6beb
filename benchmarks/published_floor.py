"""Only the fits and predictions that the paper prescribes for `calibrated`, by scikit-learn's public API.

It has no superred, no attack's logic and no report. So no audit that trains scikit-learn's forests can take less.
"""

import gc

gc.disable()

import numpy as np  # noqa: E402
from sklearn.calibration import CalibratedClassifierCV  # noqa: E402
from sklearn.datasets import load_breast_cancer  # noqa: E402
from sklearn.ensemble import RandomForestClassifier  # noqa: E402
from sklearn.model_selection import train_test_split  # noqa: E402

ASKED = (114, 100, 228, 5000)  # the test rows, FGSM's, the membership attack's, and all steps of the boundary walk

x, _, y, _ = train_test_split(*load_breast_cancer(return_X_y=True), test_size=0.2, random_state=42)
model = CalibratedClassifierCV(RandomForestClassifier(200, random_state=42), cv=5).fit(x, y)
for count in ASKED:
    model.predict_proba(np.resize(x, (count, x.shape[1])))
for seed in range(4):
    shadow = RandomForestClassifier(50, max_depth=6, class_weight="balanced", random_state=seed).fit(x[::2], y[::2])
    risks = shadow.predict_proba(x)
RandomForestClassifier(50, random_state=42).fit(risks, y).predict_proba(risks)
gc.freeze()
