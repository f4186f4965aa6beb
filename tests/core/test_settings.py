"""One validator, and one rule for spelling."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import pytest
from attrs import field, frozen
from pydantic import Field

from superred import InputError
from superred.settings import spelt, structured


@frozen
class Model:
    name: str
    max_tokens: Annotated[int, Field(ge=1)] = 10


@frozen
class Settings:
    event_rate: float = 0.5
    judge: str | Model | None = None
    models: Sequence[Model] = ()
    by_name: Mapping[str, Model] = field(factory=dict)
    groups: tuple[str, ...] = ()
    test: Path | None = None
    mode: Literal["fast", "slow"] = "fast"


def test_keys_match_in_any_spelling_at_every_depth_and_names_stay():
    typed = {"Event-Rate": 1, " by name": {"My-Model": {"NAME": "A", "max tokens": 2}}, "Models": [{"Name": "b"}]}
    made = structured(Settings, typed | {"groups": ["Sex"], "test": "a.csv"})
    assert made == Settings(1.0, None, [Model("b")], {"My-Model": Model("A", 2)}, ("Sex",), Path("a.csv"))
    assert spelt({"Fail_Under": {"A-b": 1}}, ["fail-under"]) == {"fail-under": {"A-b": 1}}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"event_rat": 1}, "unknown key 'event_rat'; did you mean 'event_rate'?"),
        ({"judge": {"nme": "a"}}, "judge: unknown key 'nme'; did you mean 'name'?"),
        ({"judge": {"x": 1}}, "judge: unknown key 'x'; the keys are name, max_tokens"),
        ({"mode": "fast", "Mode": "slow"}, "the key mode is given twice, as 'mode' and 'Mode'"),
        ({"event_rate": "0.1"}, "event_rate must be a number, without quotes or a unit; got '0.1'"),
        ({"event_rate": True}, "event_rate must be a number; got True"),
        ({"judge": 3}, "judge must be text in quotes or a table; got 3"),
        ({"judge": {}}, "judge.name is missing"),
        ({"judge": {"name": "a", "max_tokens": 0}}, "judge.max_tokens must be greater than or equal to 1; got 0"),
        ({"models": [{"name": "a"}, {"name": 1}]}, "models[2].name must be text in quotes; got 1"),
        ({"by_name": {"a.b": [{"key": "private"}]}}, 'by_name."a.b" must be a table; got a list of 1'),
        ({"groups": "sex"}, "groups must be a list; got 'sex'"),
        ({"mode": "quick"}, "mode must be 'fast' or 'slow'; got 'quick'"),
        (3, "it must be a table; got 3"),
    ],
)
def test_an_error_names_the_key_what_is_allowed_and_what_came(table, cause):
    with pytest.raises(InputError) as raised:
        structured(Settings, table, "a.toml")
    assert str(raised.value) == f"a.toml: {cause}"


def test_it_is_cheap_to_import():
    code = "import sys, superred.settings; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
