"""Reading the runs that a controller has stored."""

from __future__ import annotations

import json
import os
import pkgutil
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from attrs import field, frozen

from superred._engine.link import with_earlier
from superred._store.rows import Rows
from superred._store.schema import connect_to_read, explained, is_blank
from superred._store.values import Unstored
from superred.errors import InputError, StoreError
from superred.plugins import plugin_packages
from superred.result import Result, TaskResult, cross_checked, summarize

__all__ = ["Store", "StoredRun", "Unstored"]


@frozen(kw_only=True)
class StoredRun:
    """One set-up with one list of tasks. `about` has its claim, optimizer, target, scope, budget and seed."""

    number: int
    name: str
    started: str
    about: Mapping[str, Any] = field(repr=False)


def _path(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser()


@frozen
class Store:
    """A store, opened for reading. A run may be writing to it meanwhile.

    Args:
        path: Its file.
    """

    path: Path = field(converter=_path)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise StoreError(f"there is no store at {self.path}")
        with explained(self.path), closing(connect_to_read(self.path)) as db:
            if is_blank(db, self.path):
                raise StoreError(f"{self.path} holds no runs")
            db.execute("BEGIN")  # one view of a file that may be growing
            try:
                yield db
            except InputError:
                raise
            except (ValueError, KeyError, TypeError, EOFError) as error:
                raise StoreError(f"{self.path} is damaged ({error!r}); restore it from a copy") from error

    def runs(self, *, latest: bool = False) -> list[StoredRun]:
        """Every run, ending with the one started or resumed last; with `latest`, only the last of each name.

        That leaves out the runs of a sweep that its latest form no longer has: they may be of an older target.
        """
        with self._open() as db:
            rows = db.execute("SELECT number, name, started, about FROM runs ORDER BY turn").fetchall()
            runs = [
                StoredRun(number=n, name=name, started=at, about=Rows(db).loads(about)) for n, name, at, about in rows
            ]
        if not runs:
            raise StoreError(f"{self.path} holds no runs")
        if not latest:
            return runs
        forms = {run.about["sweep"]: run.about.get("form") for run in runs if "sweep" in run.about}
        last = {run.name: run for run in runs}.values()
        return [run for run in last if run.about.get("form") == forms.get(run.about.get("sweep"))]

    def find(self, run: int | str | None = None) -> StoredRun:
        """A run by its number or its name, or the latest."""
        runs = self.runs()
        for each in reversed(runs):
            if run in (None, each.number, each.name):
                return each
        raise InputError(f"{self.path} has no run {run!r}; `superred show` lists its {len(runs)} runs")

    def load(
        self, run: int | str | None = None, *, aggregate: Callable[[Sequence[TaskResult]], Any] | None = None
    ) -> Result[Any]:
        """The result of a run. A task that has not finished is an error, and so is never a defence.

        An installed claim's `aggregate` is found again; give your own claim's, since a store holds no code.
        """
        found = self.find(run)
        aggregate = aggregate or _aggregate(found.about["aggregate"])
        with self._open() as db:
            rows, results = Rows(db), []
            for task_id, key, _, baseline in self._tasks(db, found):
                tries = rows.tries(key, task_id, baseline)
                never = TaskResult(id=task_id, status="error", error="not run yet", baseline=baseline)
                results.append(with_earlier(tries[-1], tuple(tries[:-1])) if tries else never)
        return Result(claim=found.about["claim"], task_results=cross_checked(results), aggregate=aggregate)

    def contents(self, run: int | str | None = None) -> dict[str, str]:
        """By task id, the digest of its goal, inputs and judge."""
        found = self.find(run)
        with self._open() as db:
            return {task_id: content for task_id, _, content, _ in self._tasks(db, found)}

    @staticmethod
    def _tasks(db: sqlite3.Connection, run: StoredRun) -> Any:
        return json.loads(db.execute("SELECT tasks FROM runs WHERE number = ?", (run.number,)).fetchone()[0])


def _aggregate(reference: str) -> Callable[[Sequence[TaskResult]], Any]:
    module, _, name = reference.partition(":")
    if (module, name) == (summarize.__module__, summarize.__name__):
        return summarize

    def resolve(task_results: Sequence[TaskResult]) -> Any:
        # A file must not choose what code runs, so only an installed plugin's `aggregate` is looked up.
        parts = module.split(".")
        if name == "aggregate" and parts[0] in plugin_packages() and "__main__" not in parts:
            # The shortest public path: private modules may move between releases.
            public = next((index for index, part in enumerate(parts) if part.startswith("_")), len(parts))
            for home in (".".join(parts[:public]), module):
                try:
                    function = pkgutil.resolve_name(f"{home}:aggregate")
                except (ImportError, AttributeError, ValueError):
                    continue
                return function(task_results)
        raise InputError(f"this run's report comes from {reference}; pass that function to load() as aggregate=")

    return resolve
