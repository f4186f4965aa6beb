"""Fixtures that the tests of several checks share."""

import pytest

from builders import known_risk, live_log


@pytest.fixture(scope="session")
def sound():
    return known_risk.audit(known_risk.true_risk)


@pytest.fixture
def strict(golden_report):
    return golden_report


@pytest.fixture(scope="session")
def deployed():
    model = live_log.encoded_model(live_log.REFERENCE)
    return model, live_log.LOG.assign(risk=model.predict_proba(live_log.LOG[live_log.INPUTS])[:, 1].round(3))
