import numpy as np
import pandas as pd
import pytest

from superred import InputError
from superred_claims import sps
from superred_claims.sps._subjects.table.moves import allowed_moves


@pytest.fixture(scope="module")
def subject(ward):
    def widen(table):
        bed = pd.get_dummies(table.pulse % 3, prefix="bed", dtype=int)
        return pd.concat([table, bed], axis=1).assign(**{"site": 4.0, "num.co": table.pulse % 4})

    return sps.prepare(lambda table: np.full(len(table), 0.3), *map(widen, ward), label="died")


def room(subject, text, tmp_path):
    (tmp_path / "threat.toml").write_text(text, encoding="utf-8")
    region = allowed_moves(subject, sps.Threat.load(tmp_path / "threat.toml")).region(subject.test.rows, 1)
    widest = np.nanmax(region.upper - region.rows, axis=0)
    return region, dict(zip(subject.classifier.columns.names, widest, strict=True))


def test_the_default_threat_model(subject, ward, tmp_path):
    region, widest = room(subject, "[columns]", tmp_path)
    sd = ward[0].std(ddof=0, numeric_only=True)
    moving = {name: reach for name, reach in widest.items() if reach}
    assert moving == pytest.approx(
        {"lactate": 0.15 * sd.lactate, "albumin": 0.15 * sd.albumin, "pulse": int(0.15 * sd.pulse)}
    )
    assert (region.lower[:, 0] >= np.minimum(ward[0].lactate.min(), region.rows[:, 0])).all()
    assert region.contains(region.upper).all()
    assert not region.contains(np.nan_to_num(region.rows, nan=3.5))[np.isnan(region.rows[:, 2])].any()


def test_a_threat_file(subject, tmp_path):
    text = """\ufeffepsilon = 0
        [Columns]
        PULSE = { tolerance = 5, max = 100 }
        "num.co".tolerance = 1
        lactate.locked = true
        ward.may_change = ["ICU"]
        smoker.may_change = true
        bed_1.may_change = true"""
    region, widest = room(subject, text, tmp_path)
    assert {name: reach for name, reach in widest.items() if reach} == {"pulse": 5, "num.co": 1}
    np.testing.assert_array_equal(
        region.upper[:, 1], np.minimum(region.rows[:, 1] + 5, np.maximum(100, region.rows[:, 1]))
    )
    assert [(each.columns.tolist(), len(each.options)) for each in region.choices] == [
        ([3], 2),
        ([4], 1),
        ([5, 6, 7], 3),
    ]
    two_beds = region.rows.copy()
    two_beds[:, 5:7] = 1
    assert not region.contains(two_beds).any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("columns.puls.tolerance = 5", "unknown column 'puls'"),
        ("columns.pulse.tolerence = 5", "unknown key 'tolerence'"),
        ("columns.num.co.tolerance = 1", "quotes"),
        ("[pulse]\ntolerance = 1", "columns"),
        ("columns.pulse = 5", "must be a table"),
        ("columns.pulse.tolerance = -5", "0 or more"),
        ("columns.pulse.tolerance = '5'", "must be a number"),
        ("columns.pulse.tolerance = 0,5", "line 1"),
        ("columns.pulse.locked = 'no'", "true or false"),
        ("columns.pulse = {min = 9, max = 1}", "above max"),
        ("columns.pulse.min = 900", "down to"),
        ("columns.pulse.may_change = true", "is a number"),
        ("columns.ward.tolerance = 1", "is category"),
        ("columns.ward.may_change = ['roof']", "no level 'roof'"),
        ("columns.pulse.min = 1\ncolumns.Pulse.max = 2", "two rules"),
        ("epsilon = nan", "finite"),
        ("epsilon = '0.1'", "without quotes"),
        ("# to be agreed", "it is empty"),
        ("[columns.pulse]", "column 'pulse' is empty"),
        ("epsilon =\u00a00.1", "no-break spaces"),
        ("```toml\nepsilon = 0.1\n```", "line 1.*```toml"),
    ],
)
def test_a_bad_threat_file_is_named(subject, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        room(subject, text, tmp_path)


def test_keys_are_read_in_any_spelling_and_columns_as_they_are(tmp_path):
    (tmp_path / "threat.toml").write_text('Epsilon = 0.2\n[Columns."Heart-Rate"]\nmay-blank = true\nUnits.Hz = 60')
    rule = sps.Rule(may_blank=True, units={"Hz": 60})
    assert sps.Threat.load(tmp_path / "threat.toml") == sps.Threat(epsilon=0.2, columns={"Heart-Rate": rule})
