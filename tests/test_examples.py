import re
import runpy

import pytest

from manual import ROOT, editions

PRINTS = {
    "attack_a_rag_app.py": r"(?s)unattacked[-a-z ]+0 of 1.*injection[a-z ]+1 of 1.*1 of 1 benign",
    "attack_a_pydantic_ai_agent.py": r"(?s)unattacked[-a-z ]+0 of 1.*injection[a-z ]+1 of 1.*1 of 1 benign",
    "audit_your_model.py": r"SPS \d+\.\d+, ",
    "sweep_a_canary.py": r"(?s)scripted.*injection +open[a-z ]+1 of 1.*injection +guarded[a-z ]+0 of 1",
    "backdoor_drill.py": r"5% of rows planted, a trigger clears \d+%",
    "scorecard_adapter.py": r"Scorecard takes .*lactate",
    "compare_attackers.py": r"exact +xgboost +all +10 +10 +0 +[\d.]+ +1\.0000",
    "custom_attacker.py": r"\S",
    "replace_an_attacker.py": r"FGSM: .*PRODUCTION.*\nbackwards: .*NOT RECOMMENDED",
}


NAMES = sorted({*PRINTS, *(path.name for path in (ROOT / "examples").glob("*.py"))})


@pytest.mark.slow
@pytest.mark.parametrize(("example", "name"), [each for name in NAMES for each in editions(f"examples/{name}", name)])
def test_the_example_runs(example, name, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(example, encoding="utf-8")
    runpy.run_path(str(tmp_path / name), run_name="__main__")
    assert re.search(PRINTS[name], capsys.readouterr().out)
