"""From rows to a request's JSON, and from a reply's JSON to risks."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from superred import InputError
from superred.files import read_text
from superred.typing import Array
from superred_targets._requests import at, filled
from superred_targets.classifier.adapters import Unavailable

_MLFLOW = {"dataframe_split": {"columns": "{columns}", "data": "{rows}"}}
_MLFLOW_UNNAMED = {"inputs": "{rows}"}
_MANY, _ONE = ("{rows}", "{records}", "{texts}"), ("{row}", "{record}", "{text}")
_MOST_KEYS = 8
LABELS = (
    "the service gives class labels, and the audit needs risks. Have it return probabilities (for MLflow, log the "
    'model with pyfunc_predict_fn="predict_proba"), or name them in its reply with --reply. For points, add --score'
)


@frozen
class Messages:
    """`body` is a template of the request, or `None` for MLflow's; `reply` is the path to the risks."""

    body: Any
    reply: str | None

    @classmethod
    def of(cls, body: Any, reply: str | None, *, is_mlflow: bool) -> Messages:
        if body is None:
            if not is_mlflow:
                raise InputError(
                    "an address that does not end in MLflow's /invocations needs the request's JSON, as in "
                    """--body '{"instances": "{records}"}' --reply predictions"""
                )
            return cls(None, "predictions" if reply is None else reply)
        template = _template(body)
        if _uses(template, _MANY) == _uses(template, _ONE):
            raise InputError(
                '--body must hold the value "{records}", "{rows}" or "{texts}"; or, for one row a request, "{record}", '
                '"{row}" or "{text}"'
            )
        filled(template, {})  # a missing variable fails now
        return cls(template, reply)

    @property
    def one_at_a_time(self) -> bool:
        return _uses(self.body, _ONE)

    @property
    def takes_text_alone(self) -> bool:
        return _uses(self.body, ("{texts}", "{text}"))

    def request(self, table: Any) -> bytes:
        """A blank is `null`, and a whole-number column keeps its integers."""
        frame = pd.DataFrame(table)
        columns, cells = [str(name) for name in frame.columns], frame.astype(object).to_numpy(copy=True)
        cells[frame.isna().to_numpy()] = None
        template = self.body or (_MLFLOW if isinstance(table, pd.DataFrame) else _MLFLOW_UNNAMED)
        rows = cells.tolist()
        records = [dict(zip(columns, row, strict=True)) for row in rows] if self.body else [None]
        values = {"columns": columns, "rows": rows, "records": records, "row": rows[0], "record": records[0]}
        values |= {"texts": [row[0] for row in rows], "text": rows[0][0]}
        return json.dumps(filled(template, {}, values), allow_nan=False, default=_plain).encode()

    def risks(self, content: str, count: int) -> Array:
        """The numbers (count, k) in a reply. No cell is quoted in a message, since a reply may repeat the rows."""
        try:
            document = json.loads(content)
        except (ValueError, RecursionError):
            raise Unavailable("the service's reply is not JSON") from None
        path = self.reply.split(".") if self.reply else []
        if self.body is None and isinstance(document, list) and path[:1] == ["predictions"]:
            path = path[1:]  # MLflow 1 gives the list alone
        found = list(at(document, path))
        if not found:
            raise Unavailable(f"the service's reply has no {self.reply!r}{_keys(document)}; see --reply")
        if "*" not in path and isinstance(found[0], list) and (len(found[0]) == count or not self.one_at_a_time):
            found = found[0]
        elif "*" not in path and isinstance(found[0], dict) and not self.one_at_a_time:
            raise Unavailable(f"name the risks in the service's reply with --reply{_keys(found[0])}")
        if len(found) != count:
            raise Unavailable(f"the service gave {len(found)} answers for {count} rows")
        answers = [self._numbers(each) for each in found]
        if len(set(map(len, answers))) > 1:
            raise Unavailable("the service gave more numbers for some rows than for others")
        return np.array(answers, dtype=float)

    def _numbers(self, answer: Any) -> list[Any]:
        if isinstance(answer, dict) and sorted(answer) in (["0", "1"], list(answer)[:1]):
            answer = [answer[key] for key in sorted(answer)]
        numbers = answer if isinstance(answer, list) else [answer]
        if any(isinstance(each, str | bool) for each in numbers):
            raise Unavailable(LABELS)
        if not numbers or not all(each is None or isinstance(each, int | float) for each in numbers):
            inside = [self.reply, None if self.one_at_a_time else "*", "NAME"]
            raise Unavailable(f"say which is the risk, with --reply {'.'.join(filter(None, inside))}{_keys(answer)}")
        return numbers


def _template(body: Any) -> Any:
    if not isinstance(body, str | os.PathLike):
        return body
    is_text = isinstance(body, str) and body.lstrip().startswith(("{", "[", '"'))
    text = str(body) if is_text else read_text(body)
    if text.strip() in (*_MANY, *_ONE):
        return text.strip()
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f'--body is not JSON ({error}); a slot stands in quotes, as "{{records}}"') from None


def _uses(template: Any, slots: tuple[str, ...]) -> bool:
    if isinstance(template, Mapping | list | tuple):
        return any(_uses(each, slots) for each in (template.values() if isinstance(template, Mapping) else template))
    return template in slots


def _keys(value: Any) -> str:
    return f" (it has the keys {[key[:40] for key in value][:_MOST_KEYS]})" if isinstance(value, dict) else ""


def _plain(cell: Any) -> Any:
    return cell.item() if isinstance(cell, np.generic) else str(cell)
