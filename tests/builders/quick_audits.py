"""Quick audits of the small invented ward."""

from clinical import QUICK
from superred_claims import sps

NUMBERS = ["lactate", "pulse"]


def found(report, severity=None):
    return {finding.id for finding in report.findings if severity in (None, finding.severity)}


def audit(model, train, test, columns=NUMBERS, label="died", **options):
    pairs = [(part[columns], part[label]) for part in (train, test)]
    return sps.audit(model.fit(*pairs[0]) if hasattr(model, "fit") else model, *pairs, **{"profile": QUICK, **options})
