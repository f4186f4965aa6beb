"""Law 2: telling superred less never gets a pass. And its other side: a sound case needs no further flag.

Law 6 is held on the way: the exit status is 0 only with a whole report, whose headline agrees.
"""

import json
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from attrs import frozen
from scipy import sparse
from scipy.special import expit

import clinical
import uses

MODEL = "model.toml --train train.csv --test test.csv"
FUNCTION = "own_code.py:risk --train train.csv --test test.csv"
LOG = "--test test.csv --risk risk"
OUTCOME = "--label died --threshold 0.3"


def people(count, seed, shift=0.0):
    """`risk` is the model's. It is true but for `shift`, which may be one number for each."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 2)).round(3), columns=["lactate", "pulse"])
    logit = -1.5 + 2 * table.lactate + 0.8 * table.pulse
    return table.assign(died=(rng.random(count) < expit(logit + shift)).astype(int), risk=expit(logit).round(6))


def sound(seed):
    table = people(1600, seed).assign(patient_id=np.arange(1600) * 3 + 500, patient_sex=np.tile(["f", "m"], 800))
    return table[:800], table[800:]


def same_patients(seed):
    train, _ = sound(seed)
    again = train.assign(lactate=train.lactate + np.random.default_rng(seed).normal(0, 0.3, len(train)).round(3))
    return train, again.assign(risk=expit(-1.5 + 2 * again.lactate + 0.8 * again.pulse))


def wrong_for_women(seed):
    is_woman = np.arange(3000) % 6 == 0
    table = people(3000, seed, np.where(is_woman, 2.5, -0.4))
    table = table.assign(patient_sex=np.where(is_woman, "f", "m"), site=np.arange(3000) % 5)
    return table[:500], table[500:]


def late_warnings(seed):
    rng = np.random.default_rng(seed)
    died, hour = np.repeat(rng.random(400) < 0.3, 4), np.tile(np.arange(4), 400)
    risk = np.where(died & (hour > 1), rng.uniform(0.6, 0.9, 1600), rng.uniform(0.01, 0.25, 1600))
    log = {"stay_id": np.repeat(np.arange(400), 4), "hour": hour, "risk": risk, "died": died.astype(int)}
    return None, pd.DataFrame(log | {"death_hour": np.where(died, 1.5 + np.repeat(rng.random(400), 4) / 4, np.nan)})


def unscored_events(seed):
    table = people(1600, seed)
    return None, pd.concat([table, people(1200, seed + 1).assign(died=1, risk=np.nan)])


@frozen
class Fault:
    """`tables(seed)` gives the training and the test rows. Each of the `routes` can show the fault."""

    tables: Callable
    routes: Sequence[str]
    optional: Sequence[str]
    finding: str


FAULTS = {
    "no score for most events": Fault(unscored_events, [LOG], [], "misses_events"),
    "the same patients in both tables": Fault(
        same_patients, [MODEL, FUNCTION], ["--patient patient_id"], "train_test_overlap"
    ),
    "wrong risks for one sex": Fault(
        wrong_for_women, [MODEL, LOG], ["--groups patient_sex", "--groups site"], "subgroup_gap"
    ),
    "scores that rise after the event": Fault(
        late_warnings, [LOG], ["--patient stay_id", "--at hour", "--event-at death_hour"], "no_skill"
    ),
}


def audited(superred, route, *flags):
    Path("out.json").unlink(missing_ok=True)
    brief = [] if route == LOG else clinical.BRIEFLY
    unused = ["--drop=risk"] if route == FUNCTION else []
    done = superred("audit", *" ".join([route, OUTCOME, *flags]).split(), *brief, *unused, "--json=out.json")
    report = json.loads(Path("out.json").read_text()) if Path("out.json").exists() else None
    if done.status == 0:
        assert report["verdict"] in ("PRODUCTION", "CONDITIONAL")
        assert report["verdict"] in done.out.splitlines()[0]
    return done, report


def save(train, test):
    test.to_csv("test.csv", index=False)
    if train is not None:
        train.to_csv("train.csv", index=False)


@pytest.mark.parametrize("name", FAULTS)
def test_leaving_out_a_flag_gets_no_pass(name, folder, superred):
    fault = FAULTS[name]
    save(*fault.tables(list(FAULTS).index(name)))
    for route in fault.routes:
        for count in range(len(fault.optional), -1, -1):
            for flags in combinations(fault.optional, count):
                done, report = audited(superred, route, *flags)
                left_out = [flag.split()[0] for flag in fault.optional if flag not in flags]
                if done.status == 2:
                    assert any(flag in done.err for flag in left_out), (route, flags, done.err)
                else:
                    assert done.status == 1, (route, flags)
                    assert fault.finding in [finding["id"] for finding in report["findings"]], (route, flags)


@pytest.mark.parametrize("trained_on", ["a starting score", "a sparse matrix"])
def test_a_misread_booster_gets_no_verdict_without_its_risks(trained_on, folder, superred):
    table = people(1600, 0).drop(columns="risk").assign(lactate=lambda rows: (rows.lactate > 0.3).astype(int))
    save(table[:800], table[800:])
    cells, died = table[:800].drop(columns="died"), table.died[:800]
    if trained_on == "a sparse matrix":
        data = xgboost.DMatrix(sparse.csr_matrix(cells), died)
    else:
        data = xgboost.DMatrix(cells, died, base_margin=3 * cells.lactate - 2.5)
    xgboost.train({"objective": "binary:logistic", "max_depth": 2}, data, 20).save_model("model.json")
    for tables in ("--train train.csv --test test.csv", "--test test.csv"):
        done, report = audited(superred, f"model.json {tables}")
        assert (done.status, report) == (2, None)
        assert trained_on in " ".join(done.err.split())
        assert "--risk" in done.err


@pytest.mark.parametrize("route", [MODEL, FUNCTION, LOG])
def test_a_sound_case_needs_no_further_flag(route, folder, superred):
    save(*sound(0))
    done, report = audited(superred, route)
    assert (done.status, [each["id"] for each in report["findings"] if each["severity"] == "severe"]) == (0, [])


def test_blank_scores_miss_their_events_and_leave_calibration_alone(folder, superred):
    table = people(1600, 0)
    table.loc[::10, "risk"] = np.nan
    save(None, table)
    done, report = audited(superred, LOG)
    scored = table.dropna()
    caught = report["checks"]["alerts"]["figures"]["Events caught (sensitivity)"]["value"]
    assert caught == pytest.approx((table.risk[table.died == 1] >= 0.3).mean(), abs=1e-4)
    assert report["calibration"]["observed_over_expected"] == pytest.approx(scored.died.sum() / scored.risk.sum())
    assert (done.status, report["findings"]) == (0, [])


def test_a_group_with_no_scores_at_all_is_named(folder, superred):
    table = people(1600, 0).assign(sex=np.where(np.arange(1600) % 6, "m", "f"))
    save(None, table.assign(risk=table.risk.where(table.sex == "m")))
    done, report = audited(superred, LOG)
    assert (done.status, "no alert, in most rows with sex f" in str(report["conditions"])) == (1, True)
    assert report["details"]["subgroups"]["sex f"]["observed_over_expected"] is None


def test_a_verdict_of_not_recommended_fails_every_command_that_judges(folder, superred):
    table = people(800, 0)
    save(table, table.assign(risk=table.risk.to_numpy()[::-1]))
    done, report = audited(superred, LOG)
    assert (done.status, report["verdict"], "is NOT RECOMMENDED" in done.err) == (1, "NOT RECOMMENDED", True)
    Path("review.toml").write_text(uses.REVIEW.replace("own = ", "# "))
    Path("worse.json").write_text(json.dumps(report))
    save(table, table)
    audited(superred, LOG)
    save(table, table.assign(risk=table.risk.to_numpy()[::-1]))
    for line, only_reporting in {
        f"audit {LOG} {OUTCOME}": "--require=none",
        "review review.toml": "--require=None",
        "compare out.json worse.json": "--no-fail-on-regression",
    }.items():
        assert [superred(*line.split(), *more).status for more in ([], [only_reporting])] == [1, 0], line


def test_a_review_file_cannot_grant_its_own_consent(folder, superred):
    for model, key in (("model.pkl", "trust_pickle"), ("http://127.0.0.1:1/score", "send_rows")):
        own = f'[audit]\nlabel = "died"\ntest = "test.csv"\n[models]\nown = {{ model = "{model}", {key} = true }}\n'
        Path("review.toml").write_text(own)
        done = superred("review", "review.toml")
        assert (done.status, done.out, f"--{key.replace('_', '-')}" in done.err) == (2, "", True)
