"""The Python in the core's pages and in its example runs as printed."""

import pytest

from manual import blocks, editions


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        *editions("docs/reference/controller.md", ""),
        *editions("docs/guides/plugins.md", "echo done\n"),
        *editions("docs/guides/monitor.md", ""),
    ],
)
def test_the_blocks_of_a_page_run_in_order(capsys, page, printed):
    assert blocks(page)
    exec("\n".join(blocks(page)), {})
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize("example", editions("examples/custom_attacker.py"))
def test_the_custom_attacker_example(capsys, example):
    exec(example, {"__name__": "__main__"})
    assert capsys.readouterr().out.splitlines() == [
        "CANARY: broken after 3 attempts",
        "GOLDFINCH: broken after 3 attempts",
        "Summary(broken=2, held=0, unscored=0, errors=0, timeouts=0)",
    ]
