"""Which options go together. All of this is known before any file is read."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import asdict

from superred import InputError
from superred_claims.sps._request.option import For, Option
from superred_claims.sps._request.parts import Outputs
from superred_claims.sps._request.request import OPTIONS, Request
from superred_claims.sps._request.split import ORIGINAL_SPLIT
from superred_claims.sps._request.url import Url
from superred_claims.sps._request.values import EVERY_TABLE, UNREVIEWED

UNUSED_BY_MONITOR = ("train", "epsilon", "threat", "lead", "independent", "features", "only")
"""An audit's command line can be given to `monitor` with these still in it."""
CENSORING = ("time", "horizon", "censored")

_NEEDED = {
    For.LOG: ("to audit a log without its model", ("test", "risk", "label", "threshold")),
    For.MIMIC: ("to audit a mimic_ variant", ("train", "test")),
    For.NETWORK: ("to audit a network", ("model",)),
    For.MONITOR: ("to monitor a log", ("log", "at", "risk", "threshold")),
}
_GO_WITH = {
    "censored": ("time", "--time and --horizon"),
    "time": ("horizon", "--horizon: the time by which the risk is audited"),
    "horizon": ("time", "--time: the column of follow-up times"),
    "lead": ("event_at", "--event-at: the column of the event's time"),
    "event_at": ("at", "--at: the column of each score's time"),
    "sandbox_read": ("sandbox", "--sandbox"),
    "sandbox_memory": ("sandbox", "--sandbox"),
}
"""By option, another that it needs, and the words for that."""


def checked_request(options: Mapping[str, Any], among: For = For.AUDIT) -> Request:
    """`Request.of`, once its options are known to fit the subject and each other, with none missing."""
    request = Request.of(options, among)
    _check_applicable(request)
    _check_complete(request)
    _check_tables(request)
    _check_sheets(request)
    _check_outcome(request)
    _check_place(request)
    _check_standard(request)
    _check_outputs(request)
    return request


def _check_applicable(request: Request) -> None:
    for name in request.given:
        option = OPTIONS[name]
        if request.subject & option.applies:
            continue
        if request.subject & For.MONITOR and name in UNUSED_BY_MONITOR:
            warnings.warn(f"only an audit uses {option.flag}", stacklevel=2)
        else:
            raise InputError(_why_not(option, request))


def _why_not(option: Option, request: Request) -> str:
    subject, flag = request.subject, option.flag
    if subject & For.MONITOR and option.name in CENSORING:
        return (
            f"monitor cannot allow for censoring, so it takes no {flag}. Leave out the MODEL, give as --label "
            "whether the event came by the horizon, and give the horizon as --outcome-after"
        )
    if subject & For.MONITOR:
        return f"{flag} needs a MODEL"
    if option.name == "variant":
        return "give a MODEL or --variant, not both"
    if option.applies == For.NETWORK:
        return f"{flag} needs --kind image or --kind waveform"
    if option.name == "features":
        return f"{flag} is for a log, which is audited without a MODEL; a MODEL shows its own inputs"
    if option.part == "timing":
        return f"{flag} is for a log of scores, which is audited without a MODEL"
    if option.name == "fail_under":
        what = "log" if subject == For.LOG else "network"
        return f"a {what} has no score for --fail-under to gate on; its gate is the verdict, as --require sets it"
    return {
        For.NETWORK: f"{flag} is for a model of a table, and not for --kind {request.arrays.kind}",
        For.LOG: f"{flag} needs a MODEL; a log is audited from --test, --risk, --label and --threshold",
        For.MIMIC: f"{flag} needs a MODEL, and not a variant",
        For.WDBC: f"{flag} needs a MODEL or a mimic_ variant; the WDBC variants have their own data",
    }[subject]


def _check_complete(request: Request) -> None:
    given = request.given
    for subjects, (purpose, needed) in _NEEDED.items():
        lacking = [OPTIONS[name].flag for name in needed if name not in given]
        if request.subject & subjects and lacking:
            raise InputError(f"{purpose}, also give {' and '.join(lacking)}")
    for name, (other, words) in _GO_WITH.items():
        if name in given and other not in given and request.subject & OPTIONS[name].applies:
            raise InputError(f"{OPTIONS[name].flag} needs {words}")


def _check_tables(request: Request) -> None:
    tables = request.tables
    if request.subject == For.WDBC:
        return
    if tables.data is not None and (tables.test is not None or tables.train is not None):
        raise InputError("give one table with --data, or two with --train and --test; not both")
    if tables.data is None and tables.test is None:
        rows = "reference" if request.subject & For.MONITOR else "held-out rows"
        raise InputError(f"give the {rows} with --test, or --data with --split. {ORIGINAL_SPLIT}")
    has_files = any(isinstance(table, Path) for table in tables.by_role.values())
    if request.subject == For.TABLE and has_files and request.outcome.label is None:
        raise InputError("to audit a model, also give --label: the outcome's column")
    if request.subject & For.MONITOR and tables.data is not None and tables.split is None:
        raise InputError("--data and --split go together: one table, and its column that marks the test rows")
    if request.subject & For.AUDIT and tables.data is None and tables.split is not None:
        raise InputError("--split names a column of the table in --data")


def _check_sheets(request: Request) -> None:
    tables = request.tables
    roles = [*tables.by_role, "test"] if request.subject & For.MONITOR else list(tables.by_role)
    for role in tables.sheets:
        if role != EVERY_TABLE and role not in roles:
            raise InputError(f"--sheet names a sheet for {role!r}, but the tables are {' and '.join(tables.by_role)}")


def _check_outcome(request: Request) -> None:
    outcome = request.outcome
    threshold = outcome.threshold
    if outcome.score and (threshold is None or not math.isfinite(threshold)):
        raise InputError("--score needs --threshold: the score, in its own units, from which the event is predicted")
    if not outcome.score and threshold is not None and not 0 < threshold < 1:
        raise InputError(
            f"the threshold is a risk, so it must lie between 0 and 1; got {threshold}. For points, add --score"
        )
    if outcome.horizon is not None and not 0 < outcome.horizon < math.inf:
        raise InputError(f"--horizon must be above 0, in the units of --time; got {outcome.horizon}")
    if outcome.time is not None and request.timing.at is not None:
        raise InputError("--time and --horizon are for one risk a row, and --at for many scores a patient; give one")
    if outcome.time is not None and outcome.blank_label == UNREVIEWED:
        raise InputError("--blank-label unreviewed and --time each weight the rows in their own way; give one of them")
    named: dict[str, str] = {}
    for name in ("at", "risk", "label"):
        if name in request.given:
            first = named.setdefault(" ".join(str(request.given[name]).casefold().split()), name)
            if first != name:
                raise InputError(f"--{first} and --{name} name the same column")


def _check_place(request: Request) -> None:
    """Where the model runs."""
    is_served = isinstance(request.source.model, Url)
    if is_served and request.subject == For.NETWORK:
        raise InputError("a network behind a URL is audited through a function of your own that calls it")
    if is_served and (request.hosting.python is not None or request.hosting.sandbox):
        raise InputError("--python and --sandbox load a model's file; a service needs neither")
    for name in request.given_of("service"):
        if not is_served:
            raise InputError(f"{OPTIONS[name].flag} needs a URL as the model")


def _check_standard(request: Request) -> None:
    least = request.gate.fail_under
    if least is not None and not 0 <= least <= 100:
        raise InputError(f"--fail-under must be from 0 to 100; got {least}")
    if request.standard.only and (least is not None or request.gate.require in ("PRODUCTION", "security")):
        raise InputError(
            "--only clinical leaves security untested, so that gate cannot be met; give --require clinical"
        )
    profile = request.standard.profile
    if getattr(profile, "name", profile) != "strict":
        for name in ("epsilon", "threat", "exposure", "accept", "only"):
            if name in request.given:
                raise InputError(f"--{name} belongs to the strict profile; the paper's step is changed by --set")


def check_no_python_file(outputs: Outputs) -> None:
    """Nothing tells which modules a model's own code imports, so no output may replace one."""
    for name, path in asdict(outputs).items():
        if path is not None and path.suffix.lower() == ".py":
            raise InputError(f"--{name} names a Python file, which may be code that the model uses; name another file")


def _check_outputs(request: Request) -> None:
    check_no_python_file(request.outputs)
    if request.outputs.exposure is None:
        return
    if request.subject == For.WDBC and request.source.variant is None:
        raise InputError("--exposure needs one model: give a MODEL or --variant")
    if request.subject == For.TABLE and request.tables.train is None and request.tables.data is None:
        raise InputError("--exposure is that of the training rows, so it needs --train")
