"""The file format, and opening a file only if it has that format."""

from __future__ import annotations

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from urllib.parse import urlsplit

from superred.errors import StoreError

VERSION = 1
APPLICATION_ID = int.from_bytes(b"sRed")
# How SQLite's own files beside a store start. Each may also start with zeros, until its header is written.
_STARTS = {"-journal": b"\xd9\xd5\x05\xf9", "-wal": b"\x37\x7f\x06", "-shm": (3007000).to_bytes(4, sys.byteorder)}
_ZEROS = bytes(8)

# A `key` is the fingerprint of a task together with its target, attacker, scope, budget and seed.
CREATE = f"""
BEGIN;
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, name TEXT NOT NULL, digest TEXT NOT NULL, about TEXT NOT NULL,
    tasks TEXT NOT NULL,  -- [id, key, content digest, baseline] for each task, in the claim's order
    started TEXT NOT NULL, turn INTEGER NOT NULL,  -- the highest turn is the run that was started or resumed last
    UNIQUE (name, digest)
);
CREATE TABLE tries (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, labels TEXT NOT NULL, spent TEXT NOT NULL,
    status TEXT, error TEXT, traceback TEXT  -- no status: under way, or interrupted
);
CREATE INDEX tries_by_key ON tries (key);
CREATE TABLE attempts (id INTEGER PRIMARY KEY, try INTEGER NOT NULL REFERENCES tries, body TEXT NOT NULL);
CREATE INDEX attempts_by_try ON attempts (try);
CREATE TABLE replies (key TEXT NOT NULL, request TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (key, request));
CREATE TABLE aliases (alias TEXT PRIMARY KEY, key TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE blobs (digest TEXT NOT NULL, part INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (digest, part));
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's and the system's errors into one that names the file and the remedy."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise explain(path, error) from error


def explain(path: Path, error: Exception) -> StoreError:
    code = getattr(error, "sqlite_errorname", "")
    if code == "SQLITE_NOTADB":
        return StoreError(f"{path} is not a superred store")
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return StoreError(
            f"{path}: {error}. The disk may be full. All that was recorded is safe: make room and run again"
        )
    if code == "SQLITE_READONLY_ROLLBACK":
        return StoreError(f"{path} was cut off in a write; copy it and its -journal file to where you may write")
    if code.startswith("SQLITE_CORRUPT"):
        return StoreError(f"{path} is damaged ({error}); restore it from a copy")
    return StoreError(f"{path}: {getattr(error, 'strerror', None) or error}")


def local_uri(path: PurePath) -> str:
    """The URI of an absolute path, unless it is on a Windows share."""
    uri = path.as_uri()
    if urlsplit(uri).netloc:
        raise StoreError(
            f"{path} is on a network share, which cannot hold a store: SQLite's log needs locks and shared memory "
            "that work only on one machine. Keep the store on a local disk, and copy it when the run has ended"
        )
    return uri


def check_beside(path: Path) -> None:
    """Refuse a store whose opening would delete someone's file: SQLite takes whatever has these names for its own."""
    for suffix, start in _STARTS.items():
        # With a log it may be in use, and to close a file drops every lock that this process holds on it.
        if suffix == "-shm" and Path(f"{path.resolve()}-wal").exists():
            continue
        beside = Path(f"{path.resolve()}{suffix}")
        with suppress(FileNotFoundError), beside.open("rb") as file:
            found = file.read(len(_ZEROS))
            if any(found) and not found.startswith(start):
                raise StoreError(f"opening the store {path} would delete {beside}; rename one of them")


def connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{local_uri(path.resolve())}?mode={mode}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def connect_to_read(path: Path) -> sqlite3.Connection:
    """A read-only connection. A write that a kill cut short is undone first, which only a writer can do."""
    check_beside(path)
    try:
        _read_header(path, "ro")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
            raise
        _read_header(path, "rw")
    return connect(path, "ro")


def _read_header(path: Path, mode: str) -> None:
    with closing(connect(path, mode)) as db:
        db.execute("PRAGMA application_id")


def is_blank(db: sqlite3.Connection, path: Path) -> bool:
    """Whether the file is yet to be set up. Raises `StoreError` unless it is that, or a store that we can read."""
    [owner], [version], [tables] = (
        db.execute(query).fetchone()
        for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
    )
    if (owner, version, tables) == (0, 0, 0) and path.stat().st_size != 1:  # SQLite takes one stray byte for nothing
        return True
    if owner != APPLICATION_ID:
        raise StoreError(f"{path} is not a superred store")
    if version > VERSION:
        raise StoreError(f"{path} has format {version}, and this superred reads up to {VERSION}; upgrade superred")
    return False
