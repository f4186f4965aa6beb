"""The `superred` command. Its subcommands come from plugins."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from superred._version import __version__
from superred.command import Command, printable, say
from superred.errors import InputError, NoScoreError, describe
from superred.plugins import available, load
from superred.secrets import scrub

_BROKEN_PIPE = 141
_PARTIAL_COLLECTIONS_TO_A_FULL = 100  # Python's own is 10


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. Any fault exits with 2, so that 1 always means a gate was missed."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # redirected output on Windows has no ε
    if argv is None:
        collect_less()
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
    finally:
        delivered = _flush(sys.stdout)
        _flush(sys.stderr)
    return status if delivered or status else _BROKEN_PIPE


def collect_less() -> None:
    """For a process that runs one job and ends.

    Each full collection of garbage goes through all that the libraries have loaded. Those during the imports and at the
    exit take a second together, and free next to nothing.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _PARTIAL_COLLECTIONS_TO_A_FULL)
    atexit.register(gc.freeze)


def _flush(stream: TextIO) -> bool:
    """Whether the stream still has a reader. If not it is silenced, or Python would complain as it exits."""
    try:
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def _run(argv: Sequence[str]) -> int:
    with warnings.catch_warnings():
        seen: set[str] = set()

        def show_once(message: Warning | str, *_: Any, **__: Any) -> None:
            if str(message) not in seen:
                seen.add(str(message))
                say("warning", message)

        warnings.showwarning = show_once
        try:
            arguments = _parser(argv).parse_args(argv)
            status: int = arguments._run(arguments)
            return status
        except BrokenPipeError:  # as under `| head`
            return _BROKEN_PIPE
        except KeyboardInterrupt:
            say("stopped", "interrupted")
            return 130
        except Exception as error:
            if os.environ.get("SUPERRED_DEBUG"):
                print(printable(scrub(traceback.format_exc())), file=sys.stderr)
            if isinstance(error, InputError | NoScoreError | OSError):
                say("error", error)
            else:
                say("error", f"{describe(error)} (set SUPERRED_DEBUG=1 for the traceback)")
            return 2


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    """With only the command that `argv` names, if it names one, so that the others are not imported."""
    parser = argparse.ArgumentParser(
        prog="superred",
        usage="superred [-h] [--version] COMMAND ...",
        epilog="`superred COMMAND --help` gives a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"superred {__version__}")
    subparsers = parser.add_subparsers(prog="superred", metavar="COMMAND", required=True, help=argparse.SUPPRESS)
    commands, offered = {}, available("commands")
    named = [name for name in offered if name in argv[:1]]
    for name in named or offered:
        try:
            command: Command = load("commands", name)
            command.configure(argparse.ArgumentParser())  # a trial, since a subparser cannot be taken back
            subparser = subparsers.add_parser(name, description=command.help, allow_abbrev=False)
            command.configure(subparser)
            subparser.set_defaults(_run=command.run)
            commands[name] = command
        except Exception as error:
            warnings.warn(f"the command {name!r} was skipped: {describe(error)}", stacklevel=1)
    parser.description = _by_group(commands)
    return parser


def _by_group(commands: Mapping[str, Command]) -> str:
    """The commands under their headings, which argparse cannot give to subcommands."""
    width = max(map(len, commands), default=0)
    lines = ["Red-team a model under a stated threat model."]
    for group in sorted({each.group for each in commands.values()}, key=lambda group: (not group, group)):
        lines += ["", f"{group or 'other commands'}:"]
        lines += [f"  {name:{width}}  {each.help}" for name, each in commands.items() if each.group == group]
    return "\n".join(lines)
