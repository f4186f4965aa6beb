"""`--junit`: a command's result as the XML that CI dashboards read."""

from __future__ import annotations

import re
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from attrs import frozen

from superred.command import printable
from superred.errors import InputError
from superred.files import check_outputs, write_file
from superred.secrets import protect_environment, scrub

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
_START_BYTES = 200
_UNFINISHED = ("The command did not finish. Its standard error says why.",)
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


@frozen
class JunitCase:
    """One check or case. Its `message` must hold no patient's row: many people read a dashboard."""

    suite: str
    name: str
    state: Literal["passed", "failure", "error", "skipped"]
    message: str = ""


def add_junit(parser: ArgumentParser) -> None:
    """Add the flag. An earlier run's file becomes an error as it is parsed, since another flag may be mistyped."""
    parser.add_argument("--junit", type=_claimed, metavar="F", help="write JUnit XML, for CI")


def _claimed(text: str) -> Path:
    path = Path(text).expanduser().absolute()  # a model's own code may change the working folder
    if _is_junit(path):  # any other file may be an input, which the command has yet to refuse
        write_junit(path, [], 2, _UNFINISHED)
    return path


def begin_junit(path: Path | None) -> None:
    """Call it first, so that a command which breaks off leaves an error where there was no file."""
    if path is None:
        return
    if path.suffix.lower() == ".py":
        raise InputError("--junit names a Python file, which may be code that the command uses; name another file")
    check_outputs([path])
    if not path.exists():
        write_junit(path, [], 2, _UNFINISHED)


def _is_junit(path: Path) -> bool:
    if path.suffix.lower() == ".py" or not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<testsuite" in file.read(_START_BYTES)


def write_junit(path: Path | None, cases: Iterable[JunitCase], status: int, reasons: Sequence[str] = ()) -> None:
    """Write the `cases`, and one for the exit `status` with its `reasons`, so that no failed command looks green."""
    if path is None:
        return
    gate = JunitCase("superred", "exit status", "passed")
    if status:
        gate = JunitCase("superred", "exit status", "failure" if status == 1 else "error", "\n".join(reasons))
    every = [gate, *cases]
    suites: dict[str, list[JunitCase]] = {}
    for case in every:
        suites.setdefault(case.suite, []).append(case)
    root = Element("testsuites", _tally("superred", every))
    for name, own in suites.items():
        SubElement(root, "testsuite", _tally(name, own)).extend(map(_element, own))
    write_xml(path, root)


def _tally(name: str, cases: Sequence[JunitCase]) -> dict[str, str]:
    states: Counter[str] = Counter(case.state for case in cases)
    return {"name": name, "tests": str(len(cases)), **{key: str(states[state]) for key, state in _COUNTS.items()}}


def _element(case: JunitCase) -> Element:
    element = Element("testcase", classname=case.suite, name=case.name)
    if case.state != "passed":
        SubElement(element, case.state, message=case.message).text = case.message
    elif case.message:
        SubElement(element, "system-out").text = case.message
    return element


def write_xml(path: Path, root: Element) -> None:
    """Write `root` without any key, and with control characters spelt out: XML has no escape for them."""
    protect_environment()
    for element in root.iter():
        element.text = element.text and _legal(element.text)
        element.attrib = {name: _legal(value) for name, value in element.attrib.items()}
    indent(root)
    write_file(path, f"{_DECLARATION}{tostring(root, encoding='unicode')}\n")


def _legal(text: str) -> str:
    return printable(re.sub(r"[^\S\n]", " ", scrub(text)))
