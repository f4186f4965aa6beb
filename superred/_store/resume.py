"""Which of a run's tasks a store has finished already."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from superred._store.fingerprint import Fingerprints
from superred._store.schema import explained
from superred._store.writer import Writer
from superred._version import __version__
from superred.claim import Task
from superred.result import TaskResult

# Such a label makes a task run afresh, yet leaves it the same task for a comparison.
_OF_THE_RUN = "superred."
_BEFORE_VERSIONS_WERE_STORED = "0.1.0"


class Resumption:
    """`parts` are what every task's result depends on, by the name that a user knows them by."""

    def __init__(self, writer: Writer, parts: Mapping[str, Any], tasks: Sequence[Task]) -> None:
        self._writer, self._parts, self._tasks = writer, parts, tasks
        # A file that is edited during the run must not pass for something that the run itself changed.
        self._outside: dict[int, tuple[Any, Any]] = {}
        self._digests, self._contents, own_keys, self._blind = self._read()
        aliases = writer.aliases()
        self.keys = [aliases.get(key, key) for key in own_keys]

    def _read(self) -> tuple[dict[str, str], list[str], list[str], set[str]]:
        digest = Fingerprints(self._outside)
        parts = {name: digest(part) for name, part in self._parts.items()}

        def identity(task: Task, labels: Mapping[str, Any]) -> str:
            return digest((task.id, task.goal, task.judge, task.inputs, labels, task.max_attempts, task.scope))

        def content(task: Task, whole: str) -> str:
            own = {name: value for name, value in task.labels.items() if not str(name).startswith(_OF_THE_RUN)}
            return whole if len(own) == len(task.labels) else identity(task, own)

        wholes = [identity(task, task.labels) for task in self._tasks]
        # A baseline has no attacker, so a change of attacker does not touch it.
        setups = [
            str([value for name, value in parts.items() if attacked or name != "attacker"]) for attacked in (0, 1)
        ]
        keys = [
            hashlib.sha256((setups[task.goal is not None] + whole).encode()).hexdigest()[:32]
            for task, whole in zip(self._tasks, wholes, strict=True)
        ]
        return parts, list(map(content, self._tasks, wholes)), keys, digest.blind

    def begin(self, name: str, about: Mapping[str, Any]) -> list[list[TaskResult]]:
        """Note the run in the store, say what has changed since the last of its name, and return each task's tries."""
        writer, last = self._writer, self._writer.latest(name)
        listed: list[Any] = [
            [task.id, key, content, task.goal is None]
            for task, key, content in zip(self._tasks, self.keys, self._contents, strict=True)
        ]
        tries = [self.tries(index) for index in range(len(listed))]
        if last is not None:
            before = {task_id: content for task_id, _, content, _ in last[1]}
            afresh = [entry for entry, found in zip(listed, tries, strict=True) if not found and entry[0] in before]
            changed = [part for part, digest in self._digests.items() if last[0]["digests"].get(part) != digest]
            if any(before[task_id] != content for task_id, _, content, _ in afresh):
                changed.append("judge, goal or inputs")
            old_keys = {key for _, key, _, _ in last[1]}
            cause = f"the {' and the '.join(changed)} changed"
            version = last[0].get("version", _BEFORE_VERSIONS_WERE_STORED)
            if version != __version__:  # superred's own code is in every digest
                cause = f"the store is from superred {version} and this is {__version__}"
            if changed and (count := sum(key not in old_keys for _, key, _, _ in afresh)):
                warnings.warn(f"{name}: {cause}, so {count} tasks run afresh", stacklevel=1)
        if self._blind and any(tries):
            warnings.warn(
                f"{name}: results are reused, but a change inside {', '.join(sorted(self._blind))} cannot be seen; "
                "give the object that holds it a __fingerprint__ method",
                stacklevel=1,
            )
        writer.begin(name, {**about, "digests": self._digests, "version": __version__}, listed)
        return tries

    def tries(self, index: int) -> list[TaskResult]:
        task = self._tasks[index]
        with explained(self._writer.path):
            return self._writer.rows.tries(self.keys[index], task.id, task.goal is None)

    def end(self) -> None:
        """Running may have changed a counter or a cache. The objects as they are now stand for the same tasks."""
        self._writer.add_aliases((now, key) for now, key in zip(self._read()[2], self.keys, strict=True) if now != key)
