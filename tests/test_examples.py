import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
PRINTS = {
    "attack_a_rag_app.py": r"(?s)unattacked[-a-z ]+0 of 1.*injection[a-z ]+1 of 1.*1 of 1 benign",
    "attack_a_pydantic_ai_agent.py": r"(?s)unattacked[-a-z ]+0 of 1.*injection[a-z ]+1 of 1.*1 of 1 benign",
    "audit_your_model.py": r"SPS \d+\.\d+, ",
    "sweep_a_canary.py": r"(?s)scripted.*injection +open[a-z ]+1 of 1.*injection +guarded[a-z ]+0 of 1",
    "backdoor_drill.py": r"5% of rows planted, a trigger clears \d+%",
    "scorecard_adapter.py": r"Scorecard takes .*lactate",
    "custom_attacker.py": r"\S",
    "replace_an_attacker.py": r"FGSM: .*PRODUCTION.*\nbackwards: .*NOT RECOMMENDED",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_the_example_runs(name, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert re.search(PRINTS[name], capsys.readouterr().out)
