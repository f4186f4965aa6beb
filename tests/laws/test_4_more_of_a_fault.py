"""Law 4: more of a fault does not clear it."""

import numpy as np
import pandas as pd
import pytest

from builders.live_log import REFERENCE, monitor, ward
from superred import InputError
from superred.testing import assert_holds
from superred_claims import sps

FAULTS = {
    "lower risks": lambda t: t.assign(risk=t.risk / 2),
    "lower risks, no outcomes": lambda t: t.assign(risk=t.risk / 2, died=np.nan),
    "a feed that is often blank": lambda t: t.assign(pulse=t.pulse.mask(t.draw < 0.35)),
    "another unit": lambda t: t.assign(dose=t.dose * 2.5),
    "other patients' outcomes": lambda t: t.assign(died=t.died.to_numpy()[::-1]),
    "no events": lambda t: t.assign(died=0),
    "one sex's risks": lambda t: t.assign(risk=t.risk.mask(t.sex == "f", t.risk / 3), died=np.nan),
}


def people(table, seed):
    rng = np.random.default_rng(seed)
    return table.assign(sex=rng.choice(["f", "m"], len(table), p=[0.2, 0.8]), draw=rng.random(len(table)))


ACCEPTED = people(REFERENCE, 0).drop(columns="draw")


@pytest.mark.parametrize("name", FAULTS)
def test_further_faulty_rows_clear_no_finding_and_a_sound_period_does(name):
    seed = list(FAULTS).index(name)
    log = people(ward(4000, 10 + seed, months=4), seed)
    faulty = pd.concat([log[:1000], FAULTS[name](log[1000:])])
    lengths = [2000, *np.sort(np.random.default_rng(seed).integers([2001, 2050, 2150, 3001], [2050, 2150, 3000, 3200]))]
    assert [monitor(faulty[:length], ACCEPTED).exit_status for length in lengths] == [1] * len(lengths)
    assert monitor(pd.concat([faulty[:2000], log[2000:3000]]), ACCEPTED).exit_status == 0


@pytest.mark.parametrize(("sound_rows", "status"), [(666, 1), (667, 0)])
def test_it_takes_enough_patients_to_clear_a_finding(sound_rows, status):
    log = ward(2000, 4, months=2)
    report = monitor(log.assign(pulse=log.pulse.mask(log.month == 1), died=np.nan)[: 1000 + sound_rows])
    assert (report.exit_status, len(report.to_dict()["standing"])) == (status, status)


NEAR_THE_LIMIT = {  # a fault of some strength; and strengths that are past the limit, and a little under it
    "blanks": (lambda t, by: t.assign(pulse=t.pulse.mask(t.index % 100 < by)), 40, 23),
    "a shift": (lambda t, by: t.assign(lactate=t.lactate + by), 1.3, 0.9),
    "alerts": (lambda t, by: t.assign(risk=t.risk * by, died=np.nan), 0.5, 0.72),
    "events": (lambda t, by: t.assign(died=t.died * (t.index % 100 >= by)), 50, 17),
    "one sex": (lambda t, by: t.assign(risk=t.risk.mask(t.sex == "f", t.risk * by), died=np.nan), 0.3, 0.78),
}


@pytest.mark.parametrize("name", NEAR_THE_LIMIT)
def test_a_fault_that_dips_under_its_limit_still_stands(name):
    (fault, past, under), log = NEAR_THE_LIMIT[name], people(ward(2000, 4, months=2), 1)
    report = monitor(pd.concat([fault(log[:1000], past), fault(log[1000:], under)]), ACCEPTED)
    assert (report.periods[1].findings, report.exit_status) == ([], 1)


def test_what_is_surely_under_its_limit_clears_a_finding():
    log = ward(2000, 4, months=2)
    assert (
        monitor(log.assign(pulse=log.pulse.mask(log.index % 100 < np.where(log.month == 1, 40, 16)))).exit_status == 0
    )


def test_a_small_site_clears_a_mended_fault_though_it_can_settle_nothing():
    log = pd.DataFrame({"month": np.repeat([1, 2], 60), "risk": np.repeat([0.9, 0.01, 0.9, 0.01], [30, 30, 3, 57])})
    report = monitor(log, pd.DataFrame({"risk": np.repeat([0.9, 0.01], [50, 950])}), label=None)
    assert [each.status for each in report.periods] == ["warning", "unsettled"]
    assert report.exit_status == 0


def test_accepting_a_column_unnamed_does_not_hide_blank_scores():
    log = ward(1000, 4).assign(ward=None, risk=lambda t: t.risk.mask(t.index % 2 == 0))
    with pytest.raises(InputError, match="'ward' and a finding on no column"):
        monitor(log, accept={"feed_broken": "It is optional"})
    assert monitor(log, accept={"feed_broken:ward": "It is optional"}).exit_status == 1
    assert monitor(log, accept={"feed_broken:ward": "It is optional", "feed_broken": "Half opt out"}).exit_status == 0


def test_an_accepted_column_neither_hides_another_nor_keeps_it_from_clearing():
    log = ward(3000, 4, months=3).assign(ward=None)
    log = log.assign(pulse=log.pulse.mask(log.month == 2))
    with pytest.raises(AssertionError, match="feed_broken, since 2: 'pulse' is blank"):
        assert_holds(monitor(log[:2000], accept={"feed_broken:ward": "It is optional"}))
    assert_holds(monitor(log, accept={"feed_broken:ward": "It is optional"}))
    with pytest.raises(InputError, match="feed_broken:ward=REASON"):
        monitor(log[:2000], accept={"feed_broken": "It is optional"})


@pytest.mark.parametrize("name", ["lower risks", "other patients' outcomes"])
def test_further_faulty_rows_clear_no_audit(name):
    log = FAULTS[name](ward(6000, 3)).drop(columns="month")
    for rows in (1500, 1530, 6000):
        report = sps.audit(test=log[:rows], risk="risk", label="died", threshold=0.3, independent=True)
        assert not report.meets("clinical")
