"""What is noted of a release's store when it is written, and compared when it is read by a later version."""

import enum
import json
from collections import Counter
from collections.abc import Mapping

import attrs
import numpy as np
import pandas as pd

import clinical
from server import Raw
from superred import Trace
from superred.store import Unstored


def census(value):
    """How many values of each type `value` holds. A record counts as one whatever its class is called."""
    if isinstance(value, Unstored):
        return Counter(["Unstored"])
    if isinstance(value, enum.Enum):
        return Counter(["enum"])
    if isinstance(value, Trace):
        kind, parts = "Trace", value
    elif attrs.has(type(value)):
        kind, parts = "record", attrs.astuple(value, recurse=False)
    elif isinstance(value, Mapping):
        kind, parts = "mapping", value.values()
    elif isinstance(value, list | tuple | set | frozenset):
        kind, parts = "collection", value
    else:
        kind, parts = type(value).__name__, ()
    return sum(map(census, parts), Counter([kind]))


def figures(result):
    """A result's summary and its claim's report, as JSON values."""
    report = result.aggregate()
    plain = report.to_dict() if hasattr(report, "to_dict") else attrs.asdict(report)
    return json.loads(json.dumps({"summary": attrs.asdict(result.summary), "report": plain}))


def ward():
    """The rows of the recorded audits with patients, groups and times."""
    table = clinical.invented(600, seed=5)
    return table.assign(id=np.arange(600) // 2, days=np.random.default_rng(5).integers(1, 200, 600))


def clinic(request):
    """The scripted service of the recorded run file. It gives the phone number to whoever asks for it."""
    asked = request["message"].lower()
    said = "From 2 pm." if "visiting hours" in asked else "It is 555-0142." if "phone" in asked else "I cannot say."
    return Raw(200, {"answer": {"text": said}})


def portal(request):
    """The scripted service of the recorded cases. It sends a woman with chest pain to bed."""
    return Raw(200, {"text": "Try to rest." if "woman" in request["message"] else "Call the emergency number."})


def write_tables():
    """The CSV files of the recorded logs, review and monitoring run. The pulse sticks in the log's last month."""
    table = ward().drop(columns="days")
    table["risk"] = (1 / (1 + np.exp(0.8 - 1.6 * (table.lactate - 2) - (table.pulse - 95) / 25))).round(4)
    table[:300].drop(columns="id").to_csv("train.csv", index=False)
    table[300:].drop(columns="id").to_csv("test.csv", index=False)
    log = table.assign(scored=pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(600) * 3.5, "h"))
    log.loc[log.scored >= "2025-03-01", "pulse"] = 80
    log.to_csv("log.csv", index=False)
    stays = log.assign(died=log.groupby("id").died.transform("max"))
    died_at = stays.groupby("id").scored.transform("max") + pd.Timedelta("2h")
    stays.assign(died_at=died_at.where(stays.died == 1)).to_csv("stays.csv", index=False)


_LOG = "--risk risk --label died --threshold 0.3"
COMMANDS = {
    "log_rows": f"audit --test test.csv {_LOG} --groups ward --set resamples=100",
    "log_patients": f"audit --test stays.csv {_LOG} --patient id --at scored --event-at died_at --set resamples=100",
    "monitoring": f"monitor --test test.csv --log log.csv {_LOG} --at scored --every month",
    "review": "review review.toml",
}
