"""Inputs that stop arriving, or that move."""

import numpy as np
import pytest

from builders.live_log import LOG, REFERENCE, found, monitor, spoilt, ward
from clinical import BRIEF, scaled_logistic
from superred_claims import sps


@pytest.mark.parametrize(
    ("column", "change", "finding"),
    [
        ("pulse", lambda t: t.pulse.mask(t.index % 10 < 3), "feed_broken"),
        ("pulse", lambda t: t.pulse.mask(t.index % 10 < 2), None),
        ("pulse", 139.0, "feed_broken"),
        ("pulse", lambda t: t.pulse.mask(t.index % 4 == 0, 999), "feed_broken"),
        ("pulse", lambda t: t.pulse.mask(t.index % 7 == 0, 999), None),
        ("dose", 0.0, "feed_broken"),
        ("ward", lambda t: t.ward.replace("icu", "critical care"), "feed_broken"),
        ("ward", lambda t: t.ward.str.upper(), None),
        ("lactate", lambda t: t.lactate + 1.2, "population_shift"),
        ("lactate", lambda t: t.lactate + 0.7, None),
        ("dose", lambda t: t.dose * 2.2, "population_shift"),
    ],
)
def test_a_faulty_column_is_named_in_its_first_period(column, change, finding):
    assert found(monitor(spoilt(**{column: change}))) == [set(), set(), {(finding, column)} if finding else set()]


@pytest.mark.parametrize(("value", "month", "status"), [(np.nan, 3, 1), (90, 3, 1), (999, 3, 1), (np.nan, 2, 0)])
def test_a_feed_that_breaks_at_one_site_of_eight_is_named_until_it_is_mended(value, month, status):
    log, reference = (each.assign(site=np.array(list("ABCDEFGH"))[each.index % 8]) for each in (LOG, REFERENCE))
    report = monitor(log.assign(pulse=log.pulse.mask((log.site == "C") & (log.month == month), value)), reference)
    assert found(report) == [{("feed_broken", "pulse")} if each == month else set() for each in (1, 2, 3)]
    assert report.periods[month - 1].findings[0].message.startswith("At site C, 'pulse'")
    assert report.exit_status == status


@pytest.mark.parametrize(("mark", "one_in", "is_found"), [(".", 500, False), (",", 500, False), (".", 3, True)])
def test_text_among_a_csv_logs_numbers_is_out_of_range_and_no_refusal(tmp_path, mark, one_in, is_found):
    is_text = (LOG.index % one_in == 0) & (LOG.month == 3)
    log = LOG.assign(lactate=LOG.lactate.astype(str).str.replace(".", mark).mask(is_text, f"<0{mark}6"))
    log.assign(pulse=log.pulse.astype(int).astype(str).mask(log.index == 7, "refused")).to_csv(
        tmp_path / "log.csv", sep=";", decimal=mark, index=False
    )
    assert found(monitor(tmp_path / "log.csv")) == [set(), set(), {("feed_broken", "lactate")} if is_found else set()]


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_the_first_rows_of_a_period_are_no_stuck_feed(rows):
    report = monitor(LOG[: 2000 + rows])
    assert (report.exit_status, report.periods[-1].status) == (0, "unsettled")


def test_a_column_of_many_levels_is_not_broken_by_new_ones():
    log, reference = (
        each.assign(ward=np.random.default_rng(len(each)).integers(4000, size=len(each)))
        for each in (LOG[1:], REFERENCE)
    )
    assert not any(found(monitor(*(each.assign(ward="code " + each.ward.astype(str)) for each in (log, reference)))))


@pytest.mark.slow
def test_a_column_recorded_after_the_outcome_passes_its_audit_and_is_caught_live():
    def as_extracted(table, seed):
        return table.assign(treated=1.0 * (np.random.default_rng(seed).random(len(table)) < 0.1 + 0.5 * table.died))

    names, train, test = ["lactate", "pulse", "treated"], as_extracted(ward(3000, 2), 2), as_extracted(REFERENCE, 3)
    model = scaled_logistic().fit(train[names], train.died)
    train, test = (each[[*names, "died"]] for each in (train, test))
    audit = sps.audit(model, train, test, label="died", threshold=0.3, profile=BRIEF)
    assert audit.meets("CONDITIONAL")
    assert [each.id for each in audit.findings if each.severity == "severe" or "treated" in each.message] == []
    for treated, finding in ((0.0, ("feed_broken", "treated")), (test.treated.to_numpy(), ("performance_drop", None))):
        honest = LOG.assign(treated=treated)
        assert finding in found(monitor(honest.assign(risk=model.predict_proba(honest[names])[:, 1]), test, model))[0]


@pytest.mark.parametrize(
    ("change", "finding"),
    [(lambda t: t.lactate + 1.2, "population_shift"), (lambda t: t.lactate.mask(t.index % 3 == 0, 15), "feed_broken")],
)
def test_a_few_impossible_values_in_the_reference_hide_nothing(change, finding):
    reference = REFERENCE.assign(lactate=REFERENCE.lactate.mask(REFERENCE.index < 3, 735 + REFERENCE.index))
    assert found(monitor(spoilt(lactate=change), reference)) == [set(), set(), {(finding, "lactate")}]


def test_a_median_that_leaps_between_two_peaks_is_no_shift():
    log, reference = (
        each.assign(gcs=np.where(each.index % 100 < alert, 15, 3 + each.index % 11 / 2))
        for each, alert in ((LOG, 43), (REFERENCE, 55))
    )
    assert not any(found(monitor(log, reference)))


def test_a_count_of_days_and_a_tables_name_are_not_watched():
    log = LOG.assign(study_day=50 + LOG.index // 40, set="c", version="v2", days_ill=LOG.index % 9)
    reference = REFERENCE.assign(study_day=REFERENCE.index // 60, set="a", version="v1", days_ill=REFERENCE.index % 9)
    report = monitor(log, reference)
    assert (report.columns[4:], found(report)[0]) == (["version", "days_ill"], {("feed_broken", "version")})
