"""Only the fits that the paper prescribes for `calibrated`, with no attack, no report and no superred. See speed.py."""

from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

x, _, y, _ = train_test_split(*load_breast_cancer(return_X_y=True), test_size=0.2, random_state=42)
risks = CalibratedClassifierCV(RandomForestClassifier(200, random_state=42), cv=5).fit(x, y).predict_proba(x)
for seed in range(4):
    RandomForestClassifier(50, max_depth=6, class_weight="balanced", random_state=seed).fit(x[::2], y[::2])
RandomForestClassifier(50, random_state=42).fit(risks, y)
