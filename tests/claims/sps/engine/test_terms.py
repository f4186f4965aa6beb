"""What stands beside the verdict."""

from attrs import evolve

from superred_claims import sps
from superred_claims.sps._engine.plan import installed_checks
from superred_claims.sps._engine.terms import terms
from superred_claims.sps._stats import score


def test_the_terms_name_what_was_loosened_and_not_what_was_tightened():
    def loosened(alerts, **changes):
        checks = [evolve(installed_checks()["alerts"], most_missed=alerts)]
        return terms(evolve(sps.STRICT, **changes), checks, None, [], [])["loosened"]

    assert loosened(0.4, limits=sps.Limits(overlap=0.001), evasion_rows=400, threat=sps.Threat(epsilon=0.2)) == []
    weights = score.Weights(fgsm=0.4, mi=0.2)
    assert loosened(0.6, limits=sps.Limits(overlap=0.5), weights=weights, threat=sps.Threat(epsilon=0.1)) == [
        "weights.fgsm=0.4 (default 0.35)",
        "weights.mi=0.2 (default 0.25)",
        "limits.overlap=0.5 (default 0.01)",
        "epsilon=0.1 (default 0.15)",
        "alerts.most_missed=0.6 (default 0.5)",
    ]
