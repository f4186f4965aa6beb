"""The Python in the pages on language models runs as printed."""

import shutil

import pytest

from manual import blocks, editions

PRINTS = {
    "reference/models.md": "",
    "guides/text.md": "",
    "guides/assistant.md": "",
    "guides/agent-audit.md": "plain {'no_submission': 1}\ndrafts {'no_submission': 1}\n",
}


@pytest.mark.parametrize(
    ("page", "printed"), [each for name in PRINTS for each in editions(f"docs/{name}", PRINTS[name])]
)
def test_the_blocks_of_a_page_run_in_order(capsys, page, printed):
    if printed == PRINTS["guides/agent-audit.md"] and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    assert blocks(page)
    exec("\n".join(blocks(page)), {})
    assert capsys.readouterr().out == printed
