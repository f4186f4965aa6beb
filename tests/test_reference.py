"""The docstrings of the names in docs/reference/api."""

import ast
import doctest
import inspect
import pkgutil
import re
from itertools import pairwise
from pathlib import Path

import pytest

pytestmark = pytest.mark.offline

PAGES = (Path(__file__).parents[1] / "docs/reference/api").glob("*.md")
NAMES = sorted(name for page in PAGES for name in re.findall(r"^::: (\S+)", page.read_text(encoding="utf-8"), re.M))
MADE_BY_SUPERRED = {"Session", "Run", "Setup", "Evidence", "Once"}
WITH_EXAMPLES = [
    *(f"superred.{name}" for name in ("Controller", "Sweep", "Budget", "SecurityClaim", "Scope", "Verdict")),
    "superred_claims.goals.leaks",
    "superred_claims.sps.audit",
    "superred_claims.sps.Threat",
    pytest.param("superred_claims.sps.harden", marks=pytest.mark.slow),
]


def with_own_docstring(kind):
    """The fields of a class that have a string below them."""
    [node] = ast.parse(inspect.getsource(kind)).body
    return {
        field.target.id
        for field, below in pairwise(node.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def test_each_docstring_gives_every_parameter_and_no_other():
    faults = {}
    for name in NAMES:
        value = pkgutil.resolve_name(name)
        if not callable(value):
            continue
        text = inspect.getdoc(value)
        is_class = inspect.isclass(value)
        if value.__name__ in MADE_BY_SUPERRED or getattr(value, "_is_protocol", False):
            continue
        if is_class and issubclass(value, Exception):
            continue
        parameters = set(inspect.signature(value).parameters)
        sections = "".join(re.findall(r"^(?:Args|Attributes):\n((?: .*\n?)+)", text, re.M))
        listed = set(re.findall(r"^    \**(\w+):", sections, re.M))
        explained = listed | set(re.findall(r"`(\w+)`", text)) | (with_own_docstring(value) if is_class else set())
        if wrong := (parameters - explained) | (listed - parameters):
            faults[name] = sorted(wrong)
    assert len(NAMES) > 100
    assert faults == {}


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_runs(name):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(pkgutil.resolve_name(name)), {}, name, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > 0
    assert results.failed == 0
