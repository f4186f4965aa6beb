"""The one writer of a store. Each call is a transaction, so a kill at any moment leaves a whole file."""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from superred._store.rows import Rows, attempt_row, dumps, spent_row
from superred._store.schema import (
    CREATE,
    check_beside,
    connect,
    connect_to_read,
    explain,
    explained,
    is_blank,
    local_uri,
)
from superred._store.values import Encoder
from superred.budget import Spent
from superred.claim import Task
from superred.errors import StoreError
from superred.result import Attempt, TaskResult
from superred.secrets import scrub

_BLOB_PART = 2**26  # SQLite refuses a value over 1 GB


@contextmanager
def open_writer(path: Path) -> Iterator[Writer]:
    with ExitStack() as stack:
        with explained(path):
            local_uri(path.resolve())  # a share is refused before a file is made on it
            if path.is_dir():
                raise StoreError(f"{path} is a folder; a store is one file")
            lock = Path(f"{path.resolve()}.lock")
            if lock.is_file() and lock.stat().st_size:
                raise StoreError(f"the store's lock would replace {lock}; give the store another name")
            if path.exists():
                with closing(connect_to_read(path)) as look:
                    is_blank(look, path)
            else:
                check_beside(path)
                os.close(os.open(path.resolve(), os.O_CREAT | os.O_WRONLY, 0o600))
            try:
                stack.enter_context(FileLock(lock, timeout=0, mode=0o600, thread_local=False))
            except Timeout:
                raise StoreError(f"{path} is being written by another run; wait for it, or use another file") from None
            stack.callback(_remove, lock)
            db = stack.enter_context(closing(connect(path, "rw")))
            if is_blank(db, path):
                path.chmod(0o600)
                db.execute("PRAGMA page_size = 1024")  # each small write copies several whole pages to the log
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            if is_blank(db, path):
                db.executescript(CREATE)
        stack.callback(_fold_log, db)
        yield Writer(db, path)


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps an open file
        lock.unlink()


def _fold_log(db: sqlite3.Connection) -> None:
    """Leave one file, which opens on read-only media too. With a reader or a full disk the log stays, and is valid."""
    with suppress(sqlite3.Error):
        db.execute("PRAGMA busy_timeout = 0")
        db.execute("PRAGMA journal_mode = DELETE")


class Writer:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db, self.path = db, path
        self._encode = Encoder(self._put)
        self._reported: set[str] = set()
        self.rows = Rows(db)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                self._db.execute("BEGIN")
                yield self._db
        except sqlite3.Error as error:
            raise explain(self.path, error) from error

    def _put(self, content: bytes) -> str:
        digest, view = hashlib.sha256(content).hexdigest(), memoryview(content)
        for part, start in enumerate(range(0, len(content), _BLOB_PART)):
            self._db.execute(
                "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (digest, part, view[start : start + _BLOB_PART])
            )
        return digest

    def save(
        self, row: int | None, key: str, task: Task, spent: Spent, attempt: Attempt | None, end: TaskResult | None
    ) -> int | None:
        """Bring a try up to date, and return its row, which the first call makes."""
        state = dumps(spent_row(spent)), end and end.status, _text(end and end.error), _text(end and end.traceback)
        with self._transaction() as db:
            if row is None:
                labels = dumps(self._encode.whole(dict(task.labels)))
                row = db.execute("INSERT INTO tries VALUES (NULL, ?, ?, ?, ?, ?, ?)", (key, labels, *state)).lastrowid
            else:
                db.execute(
                    "UPDATE tries SET spent = ?, status = ?, error = ?, traceback = ? WHERE id = ?", (*state, row)
                )
            if attempt is not None:
                db.execute("INSERT INTO attempts VALUES (NULL, ?, ?)", (row, attempt_row(attempt, self._encode)))
        while self._encode.unstored:
            lost = self._encode.unstored.pop()
            if lost.type not in self._reported:
                self._reported.add(lost.type)
                message = f"task {task.id!r}: a {lost.type} cannot be stored ({lost.reason}); it is saved as Unstored"
                warnings.warn(message, stacklevel=1)
        return row

    def remember(self, key: str, request: str, reply: Any) -> None:
        with self._transaction() as db:
            db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", (key, request, dumps(self._encode(reply))))

    def recall(self, key: str, request: str) -> Any:
        with self._transaction() as db:
            found = db.execute("SELECT body FROM replies WHERE key = ? AND request = ?", (key, request)).fetchone()
            return found and self.rows.loads(found[0])

    def aliases(self) -> dict[str, str]:
        with self._transaction() as db:
            return dict(db.execute("SELECT alias, key FROM aliases"))

    def add_aliases(self, pairs: Iterable[tuple[str, str]]) -> None:
        with self._transaction() as db:
            query = "INSERT OR REPLACE INTO aliases SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM tries WHERE key = ?1)"
            db.executemany(query, pairs)

    def latest(self, name: str) -> tuple[dict[str, Any], list[Any]] | None:
        """What is known about the last run of this name, and its tasks."""
        with self._transaction() as db:
            query = "SELECT about, tasks FROM runs WHERE name = ? ORDER BY turn DESC"
            found = db.execute(query, (self._encode(name),)).fetchone()
            return found and (self.rows.loads(found[0]), json.loads(found[1]))

    def begin(self, name: str, about: Mapping[str, Any], tasks: list[Any]) -> None:
        """Note that a run starts, or resumes."""
        listed = dumps(tasks)
        with self._transaction() as db:
            db.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, (SELECT coalesce(max(turn), 0) + 1 FROM runs)) "
                "ON CONFLICT (name, digest) DO UPDATE SET turn = excluded.turn, about = excluded.about",
                (
                    self._encode(name),
                    hashlib.sha256(listed.encode()).hexdigest(),
                    dumps(self._encode(dict(about))),
                    listed,
                    datetime.now(UTC).isoformat(timespec="seconds"),
                ),
            )


def _text(text: Any) -> str | None:
    """SQLite refuses the lone surrogates that an error message may quote."""
    return text and scrub(text).encode(errors="backslashreplace").decode()
