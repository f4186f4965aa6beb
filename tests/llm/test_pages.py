"""The Python in the pages on language models runs as printed."""

import re
import shutil
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
PRINTS = {
    "models.md": "",
    "text.md": "",
    "assistant.md": "",
    "agent-audit.md": "plain {'no_submission': 1}\ndrafts {'no_submission': 1}\n",
}


@pytest.mark.parametrize("page", PRINTS)
def test_the_blocks_of_a_page_run_in_order(capsys, page):
    if page == "agent-audit.md" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), page, "exec"), {})
    assert capsys.readouterr().out == PRINTS[page]
