"""`superred compare`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import asdict

from superred._commands._runs import select, split
from superred.command import Command, check_outputs, console, figure, printable, say, span, table, write_json
from superred.comparison import Comparison, ReportComparison, compare
from superred.errors import InputError, NoScoreError, describe
from superred.files import read_text
from superred.plugins import compare_reports
from superred.result import Result
from superred.store import StoredRun

_MOST_NAMED = 20
_LISTS = {
    "regressions": "Regressions",
    "now_unscored": "No longer scored",
    "fixes": "Fixed",
    "only_before": "Only in A",
    "only_after": "Only in B",
}


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("before", metavar="A", help="a store, one of its runs as STORE:RUN, or an audit's JSON")
    parser.add_argument("after", metavar="B", help="the same, for the later run or the successor")
    parser.add_argument("--json", type=Path, metavar="F", help="write the comparison as JSON")
    parser.add_argument(
        "--fail-on-regression",
        action=BooleanOptionalAction,
        default=True,
        help="exit with 1 if anything got worse or unscored, as by default; or only report",
    )
    parser.add_argument(
        "--allow-noise",
        action="store_true",
        help="of two runs, count tasks newly broken only if the 95%% interval of the rise in their rate is above 0",
    )


def _json_report(source: str) -> dict[str, Any] | None:
    """The JSON report at `source`, or `None` if it is to be read as a store."""
    if not Path(source).is_file():
        return None
    with open(source, "rb") as file:
        if file.read(6) in (b"SQLite", b""):
            return None

    def refuse(constant: str) -> None:  # no comparison with NaN is true, so a gate would pass
        raise InputError(f"{source} holds {constant}, which no report of superred's does")

    text = read_text(source)
    try:
        report = json.loads(text, parse_constant=refuse)
    except InputError:
        raise
    except (ValueError, RecursionError):
        report = None
    if not isinstance(report, dict):
        raise InputError(f"{source} is neither a store nor a JSON report")
    return report


def _report_of(result: Result[Any]) -> dict[str, Any]:
    with suppress(InputError, NoScoreError):
        report = result.aggregate()
        if hasattr(report, "to_dict"):
            return dict(report.to_dict())
    return {}


def _pairs(before: list[StoredRun], after: list[StoredRun]) -> list[tuple[StoredRun, StoredRun]]:
    if len(before) == len(after) == 1:
        return [(before[0], after[0])]
    by_name = {run.name: run for run in before}
    if not (pairs := [(by_name[run.name], run) for run in after if run.name in by_name]):
        raise InputError("the stores share no run's name; pick one run from each, as STORE:RUN")
    for name in sorted(by_name.keys() ^ {run.name for run in after}):
        say("warning", f"only one side has the run {name!r}")
    return pairs


def _comparisons(a: str, b: str) -> Iterator[tuple[str, Comparison | ReportComparison]]:
    reports = [_json_report(a), _json_report(b)]
    if reports != [None, None]:
        for side, source in enumerate((a, b)):
            if reports[side] is None:
                store, number = split(source)
                reports[side] = _report_of(store.load(number))
        try:
            found = compare_reports(reports[0] or {}, reports[1] or {})
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{a} or {b} is not a whole report, as superred wrote it ({describe(error)})") from error
        if found is None:
            raise InputError(
                f"no installed plugin compares {a} with {b}; give two audits of one model each, or two stores"
            )
        yield f"{a} and {b}", found
        return
    (old, before), (new, after) = select(a), select(b)
    for first, second in _pairs(before, after):
        if old.path.samefile(new.path) and first.number == second.number:
            raise InputError("A and B are the same run; pick two runs of the store, as STORE:RUN")
        title = " and ".join(dict.fromkeys([first.name, second.name]))
        earlier, later = old.load(first.number), new.load(second.number)
        found = compare_reports(_report_of(earlier), _report_of(later))
        if found:
            yield title, found
            continue
        was, now = old.contents(first.number), new.contents(second.number)
        if changed := sum(was[name] != now[name] for name in was.keys() & now.keys()):
            say("warning", f"{title}: {changed} tasks have the same id but another goal, inputs or judge")
        yield title, compare(earlier, later)


def _cell(value: Any, spec: str) -> str:
    if isinstance(value, str):
        return value
    return span(value, spec) if isinstance(value, list | tuple) else figure(value, spec)


def _changed_tasks(found: Comparison) -> Iterator[str]:
    if found.unscored:
        yield f"{len(found.unscored)} tasks are unscored in A or B."
    for name, heading in _LISTS.items():
        ids = getattr(found, name)
        if ids:
            more = ", ..." if len(ids) > _MOST_NAMED else ""
            yield f"{heading} ({len(ids)}): {', '.join(ids[:_MOST_NAMED])}{more}"


def _show(title: str, found: Comparison | ReportComparison) -> None:
    if isinstance(found, Comparison):
        name = f"Broken, of {found.pairs} tasks scored in both"
        rates = {"before": found.rate_before, "after": found.rate_after, "difference": found.difference}
        rows: Sequence[Any] = [{"figure": name, **rates, "interval": found.interval}]
        lines, spec = list(_changed_tasks(found)), ".1%"
    else:
        rows, spec = found.rows, ".4g"
        lines = [*(f"Regression: {each}" for each in found.regressions), *found.notes]
    columns = {
        "A": ("before", spec),
        "B": ("after", spec),
        "B - A": ("difference", f"+{spec}"),
        "95% interval": ("interval", f"+{spec}"),
    }
    cells = [
        {"": row["figure"], **{head: _cell(row[key], form) for head, (key, form) in columns.items()}} for row in rows
    ]
    print(printable(title))
    console().print(table(cells))
    print("\n".join(map(printable, lines)))


def _run(args: Namespace) -> int:
    check_outputs([args.json], [split(args.before)[0].path, split(args.after)[0].path])
    found = list(_comparisons(args.before, args.after))
    if args.json:
        write_json(args.json, [_as_json(title, each) for title, each in found])
    worse = [title for title, each in found if _is_worse(each, args.allow_noise)]
    if len(found) > 1:
        print(f"{len(worse)} of {len(found)} comparisons got worse.")
    else:
        print("B fails the comparison with A." if worse else "No regression was seen.")
    for title, each in found:
        _show(title, each)
    # A regression that was seen stands, whatever else could not be compared.
    seen = (each for title, each in found if title in worse)
    if args.fail_on_regression and any(isinstance(each, Comparison) and each.pairs for each in seen):
        return 1
    for title, each in found:
        if isinstance(each, ReportComparison) and not each.complete:
            raise InputError(f"{title}: a report is incomplete, so the comparison is too")
        if isinstance(each, Comparison) and not each.pairs:
            raise InputError(f"{title}: nothing was scored on both sides, so there is no difference to give")
    return int(bool(worse) and args.fail_on_regression)


def _as_json(title: str, found: Comparison | ReportComparison) -> dict[str, Any]:
    difference = {"difference": found.difference} if isinstance(found, Comparison) else {}
    return {"name": title, **difference, **asdict(found)}


def _is_worse(found: Comparison | ReportComparison, allow_noise: bool) -> bool:
    if isinstance(found, ReportComparison):
        return bool(found.regressions)
    beyond_noise = found.interval is not None and found.interval[0] > 0
    return bool(found.now_unscored or (found.regressions and (beyond_noise or not allow_noise)))


COMMAND = Command(
    help="Compare two runs task by task, or two audits.",
    configure=_configure,
    run=_run,
    group="work with stored runs and reports",
)
