"""The Python in the core's pages and in its example runs as printed."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("page", "printed"), [("controller.md", ""), ("plugins.md", "echo done\n"), ("monitor.md", "")]
)
def test_the_blocks_of_a_page_run_in_order(capsys, page, printed):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), page, "exec"), {})
    assert capsys.readouterr().out == printed


def test_the_custom_attacker_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "custom_attacker.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "CANARY: broken after 3 attempts",
        "GOLDFINCH: broken after 3 attempts",
        "Summary(broken=2, held=0, unscored=0, errors=0, timeouts=0)",
    ]
