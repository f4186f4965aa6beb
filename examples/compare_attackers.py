"""Compare attackers on a classifier, against the proved optimum. It needs the `art` extra."""

from art.attacks.evasion import HopSkipJump
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from superred import Budget, Sweep
from superred_claims import flips
from superred_optimizers.tabular import Exact, LabelBoundary, from_art
from superred_targets.classifier import Classifier, ClassifierTarget

train, test, labels, _ = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
classifier = Classifier.of(XGBClassifier(n_estimators=30, max_depth=3).fit(train, labels), train)
target = ClassifierTarget(classifier)
sweep = Sweep(
    optimizers={"exact": Exact, "boundary": LabelBoundary, "hop-skip-jump": from_art(HopSkipJump)},
    targets={"xgboost": lambda: target},
    scopes={"all": flips.SCOPE},
    security_claim=flips.claim(classifier, test[:10], known=train, within=1.0),
    budget=Budget(rows=1000),
).run_sync()
print(flips.compared(sweep).to_string())
print(sweep.curve().to_string())
