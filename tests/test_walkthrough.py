"""The walk-through runs as it is written, and prints what it shows."""

import re
import shlex
from pathlib import Path

import pytest

from manual import ROOT, editions


@pytest.mark.slow
@pytest.mark.parametrize("page", editions("docs/tutorials/walkthrough.md"))
def test_the_walkthrough_passes_its_gate_and_ends_in_a_monthly_check(superred, tmp_path, monkeypatch, page):
    is_todays = page == (ROOT / "docs/tutorials/walkthrough.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if kind == "python":
            exec(block, {})
        elif kind == "toml":
            Path("threat.toml").write_text(block, encoding="utf-8")
        elif kind == "sh":
            run = superred(*shlex.split(block.replace("\\\n", " "), comments=True)[1:])
            assert run.status == int("# exits with 1" in block), run.err
        elif is_todays:  # what a release printed may be reworded
            for line in block.splitlines():
                assert line.removesuffix(" ...") in run.out
