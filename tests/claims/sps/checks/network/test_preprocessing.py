"""Images that are not prepared as in training."""

import re

import numpy as np
import pytest

from builders.images import CENTRE, TEST, TRAIN, audit, ids, logit


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (lambda x: logit(x / 255), "multiplied by 255"),
        (lambda x: logit((x + 1) / 2), "scaled from -1 to 1"),
        (lambda x: logit(1 - x), "inverted"),
        (lambda x: logit((x + 1024) / 2048), "scaled into a range of about"),
        (lambda x: logit(x / 65535), "scaled into a range of about"),
        (lambda x: logit(x * 4095), "scaled into a range of about"),
        (lambda x: 8 * logit(x), None),
        (lambda x: logit(x) / 4, None),
        (lambda x: logit(x) + 4, None),
    ],
)
def test_wrong_preprocessing(model, form):
    report = audit("preprocessing", model=model)
    assert [form in each.message and "--range" in each.message for each in report.findings] == ([True] if form else [])


@pytest.mark.parametrize(("shift", "found"), [(2, set()), (6, {"inputs_mismatch"})])
def test_a_form_that_only_undoes_class_weights_is_no_mismatch(shift, found):
    def true(x):
        return logit(x) - 4

    def weighted(x):
        return true((x + 1) / 2) if x.min() < 0 else true(x) + shift

    rows = TRAIN[0], (true(TRAIN[0]) > np.random.default_rng(0).logistic(size=len(TRAIN[0]))).astype(int)
    assert ids(audit("preprocessing", model=weighted, train=rows, test=rows)) == found


@pytest.mark.parametrize(("noise", "found"), [(0, {"inputs_mismatch"}), (4, set())])
def test_a_form_that_sharpens_the_training_rows_must_suit_the_test_rows_too(noise, found):
    def timid(x):
        return 2 * logit((x + 1) / 2) if x.min() < 0 else logit(x) / 4

    sure = TRAIN[0], (timid(TRAIN[0]) > 0).astype(int)
    test = TEST[0], (logit(TEST[0]) > noise * np.random.default_rng(0).logistic(size=len(TEST[0]))).astype(int)
    assert ids(audit("preprocessing", model=timid, train=sure, test=test)) == found


def test_a_form_that_only_sharpens_a_good_fit_is_no_mismatch():
    clear = TRAIN[0][np.abs(logit(TRAIN[0])) > 1.5]
    rows = ((clear - 0.5).reshape(len(clear), 1, -1), (logit(clear) > 0).astype(int))
    beats = {"train": rows, "test": rows, "kind": "waveform", "unit": "mV", "rate": 200}
    report = audit("preprocessing", model=lambda x: 60 * x[:, 0] @ CENTRE.ravel(), **beats)
    losses = {each.title.split(", ")[-1]: each.value for entry in report.sections for each in entry.section.figures}
    assert losses["z-scored"] < losses["as given"] / 2
    assert ids(report) == set()


BEATS = {"kind": "waveform", "unit": "mV", "rate": 200}


def as_beats(rows):
    return (rows[0] - 0.5).reshape(len(rows[0]), 1, -1), rows[1]


def test_waveforms_in_a_recorders_own_steps_are_found():
    def model(x):
        return 40 * (x[:, 0] / 200) @ CENTRE.ravel()

    [finding] = audit("preprocessing", model=model, train=as_beats(TRAIN), test=as_beats(TEST), **BEATS).findings
    assert 100 <= float(re.search(r"multiplied by about (\d+)", finding.message)[1]) <= 400
    assert "--unit" in finding.message


def lit(rows):
    """Brighter towards one side, so that a negative can be told."""
    return rows[0] / 2 + np.linspace(0, 0.25, 14, dtype=np.float32), rows[1]


def unlike(change, count, train=TRAIN, model=lambda x: logit(2 * x - 0.25), **more):
    x, y = lit(TEST)
    x[:count] = change(x[:count])
    return audit("preprocessing", model=model, train=lit(train), test=(x, y), **more)


@pytest.mark.parametrize("count", [0, 4, 5, 200])
@pytest.mark.parametrize(
    ("change", "way"),
    [(lambda x: 1 - x, "once inverted"), (lambda x: x / 255, "another scale"), (lambda x: x + 0.25, "another level")],
)
def test_test_inputs_that_are_unlike_the_training_ones_are_counted(change, way, count):
    report = unlike(change, count)
    assert report.details["unlike"] == {"count": count, "test_rows": list(range(1, count + 1))}
    assert [way in each.message and "--range" in each.message for each in report.findings] == [True] * (count > 4)


def test_a_milder_change_shows_if_most_rows_have_it():
    assert [ids(unlike(lambda x: x + 0.07, count)) for count in (20, 200)] == [set(), {"inputs_mismatch"}]


def exposed(rows):
    """From black to white, with any amount of each."""
    x = rows[0] ** np.geomspace(0.3, 3, len(rows[0]), dtype=np.float32)[:, None, None, None]
    x[..., :2], x[..., -2:] = 0, 0.8
    return x.clip(0, 0.8), rows[1]


@pytest.mark.parametrize(("known", "count"), [(300, 20), (299, 0)])
@pytest.mark.parametrize("change", [lambda x: x / 2, lambda x: (x + 0.3).clip(max=1)])
def test_a_few_images_without_the_usual_white_or_black_are_counted(change, known, count):
    (x, y), train = exposed(TEST), tuple(each[:known] for each in exposed(TRAIN))
    x[120:140] = change(x[120:140])
    assert audit("preprocessing", model=logit, train=train, test=(x, y)).details["unlike"]["count"] == count


@pytest.mark.parametrize("change", [lambda x: x / 2, lambda x: (x + 0.3).clip(max=1)])
def test_a_rare_disease_may_take_the_white_or_black_from_images(change):
    (x, y), known = exposed(TEST), exposed(TRAIN)[0]
    x[120:140], known[180:182] = change(x[120:140]), change(known[180:182])
    train = known, np.isin(np.arange(len(known)), range(170, 190)).astype(int)
    assert audit("preprocessing", train=train, test=(x, y)).details["unlike"]["count"] == 0


def test_unlike_inputs_rule_out_only_a_model_that_they_mislead():
    def levelled(x):
        return logit(2 * (x - x.mean(axis=(1, 2, 3), keepdims=True)) + 0.5)

    [misled], [unmoved] = (unlike(lambda x: x + 0.25, 200, **more).findings for more in ({}, {"model": levelled}))
    assert (misled.rules_out, unmoved.rules_out, unmoved.blocks) == (True, False, True)


def test_too_few_training_rows_are_not_compared_with():
    few = tuple(np.concatenate([each[:20]] * 10) for each in TRAIN)
    assert "unlike" not in unlike(lambda x: 1 - x, 200, train=few).details


@pytest.mark.parametrize("sign", [1, -1])
def test_long_recordings_whose_beats_do_not_line_up_show_their_polarity(sign):
    def recordings(seed):
        rng = np.random.default_rng(seed)
        return (rng.random((100, 1, 700)) < 0.02) + rng.normal(0, 0.05, (100, 1, 700)), np.arange(100) % 2

    test = sign * recordings(1)[0], recordings(1)[1]
    report = audit("preprocessing", model=lambda x: x[:, 0, 0], train=recordings(0), test=test, **BEATS)
    assert report.details["unlike"]["count"] == pytest.approx(100 * (sign < 0), abs=5)
