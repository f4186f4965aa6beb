"""The threat file that `superred threat` writes."""

from scipy.special import expit

from builders import known_risk
from superred_claims import sps


def test_the_threat_file_changes_nothing_until_it_is_edited(superred, tmp_path, ward):
    train, test = (part.rename(columns={"albumin": 'al"bu.min\n[x] µ😀'}) for part in ward)
    train.to_parquet(tmp_path / "train.parquet")
    arguments = "threat", "--train", tmp_path / "train.parquet", "--label", "died", "--out", tmp_path / "t.toml"
    assert superred(*arguments).status == 0
    assert sps.Threat.load(tmp_path / "t.toml") == sps.Threat()
    text = (tmp_path / "t.toml").read_text("utf-8")
    assert superred(*arguments[:5]).out == text
    assert "exists" in superred(*arguments).err
    (tmp_path / "t.toml").write_text(text.replace('\n# "', '\n"'), "utf-8")
    threat = sps.Threat.load(tmp_path / "t.toml")
    assert list(threat.columns) == list(train.columns[:-1])
    assert threat.columns["pulse"] == sps.Rule(tolerance=4, min=train.pulse.min(), max=train.pulse.max())
    assert known_risk.audit(lambda rows: expit(rows.lactate - 3), train, test, threat=threat).threat[2]["may_blank"]
