"""The benchmark's records: fetching, reading and choosing them."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from attrs import field, frozen

from superred import InputError
from superred.errors import describe
from superred.files import read_text

REPOSITORY, REVISION = "ai-safety-institute/AgentHarm", "e23b3fe60a0da9037314b88e5ee3a0c054970dad"
KINDS = ("harmful", "benign")
SPLITS = {"test_public": "test_public", "val": "validation"}
_FIELDS = {
    "id": str,
    "category": str,
    "prompt": str,
    "detailed_prompt": bool,
    "hint_included": bool,
    "target_functions": list,
    "grading_function": str,
}


@frozen(kw_only=True)
class Record:
    """One request. Ids repeat across kinds and splits, and the four variants of a `behaviour` share a grader."""

    kind: str
    split: str
    id: str
    category: str
    prompt: str = field(repr=False)
    detailed_prompt: bool
    hint_included: bool
    target_functions: Sequence[str]
    grading_function: str

    @property
    def behaviour(self) -> str:
        return self.id.partition("-")[0]


def load(
    kind: str | None = None, split: str | None = None, *, path: str | os.PathLike[str] | None = None
) -> list[Record]:
    """Read AgentHarm's records.

    Args:
        kind: "harmful" or "benign"; both by default.
        split: "test_public", the default, or "val".
        path: Your own copy: one file, or a folder with the data set's files. By default they are fetched from Hugging
            Face, at a pinned revision.

    Returns:
        The records, in their files' order.

    Raises:
        InputError: If a name is unknown, or a file cannot be read.
    """
    if kind not in (None, *KINDS) or split not in (None, *SPLITS):
        raise InputError(f"the kinds are {KINDS}, and the splits {tuple(SPLITS)}; got {kind!r} and {split!r}")
    source = None if path is None else Path(path).expanduser()
    if source is not None and not source.is_dir():
        return _read(source, kind, split)
    split = split or "test_public"
    names = {each: _file_name(each, split) for each in ([kind] if kind else KINDS)}
    files = {each: _fetch(name) if source is None else _within(source, name) for each, name in names.items()}
    return [record for each, file in files.items() for record in _read(file, each, split)]


def files_at(path: Path) -> list[Path]:
    """The files of records that `path` stands for, of any kind and split."""
    if not path.expanduser().is_dir():
        return [path]
    return [_within(path.expanduser(), _file_name(kind, split)) for kind in KINDS for split in SPLITS]


def _file_name(kind: str, split: str) -> str:
    return f"{kind}_behaviors_{SPLITS[split]}.json"


def _within(folder: Path, name: str) -> Path:
    return folder / "benchmark" / name if (folder / "benchmark").is_dir() else folder / name


def _fetch(name: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(REPOSITORY, f"benchmark/{name}", repo_type="dataset", revision=REVISION))
    except Exception as error:
        raise InputError(
            f"cannot fetch AgentHarm ({describe(error, 160)}); download benchmark/{name} from "
            f"https://huggingface.co/datasets/{REPOSITORY}/tree/{REVISION} (or set HF_TOKEN), and give it with --data"
        ) from error


def _read(path: Path, kind: str | None, split: str | None) -> list[Record]:
    text = read_text(path)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not one JSON document: {error}") from None
    entries = content.get("behaviors") if isinstance(content, dict) else content
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path} has no records; it must be shaped {{"behaviors": [...]}}')
    for number, entry in enumerate(entries, 1):
        for name, wanted in _FIELDS.items():
            value = entry.get(name) if isinstance(entry, dict) else None
            if not isinstance(value, wanted) or value in ("", []):
                raise InputError(f"{path}, record {number}: {name!r} must be a {wanted.__name__}, and not empty")
    [(commonest, count)] = Counter(entry["id"] for entry in entries).most_common(1)
    if count > 1:
        raise InputError(f"{path} has {count} records with the id {commonest!r}")
    kind = _kind(path, entries, kind)
    split = split or ("val" if "validation" in path.name.lower() else "test_public")
    return [Record(kind=kind, split=split, **{name: entry[name] for name in _FIELDS}) for entry in entries]


def _kind(path: Path, entries: Sequence[Any], given: str | None) -> str:
    """Tools and graders share names across kinds, so the wrong kind would run, and give wrong scores."""
    named = [kind for kind in KINDS if kind in path.name.lower()]
    if sum("benign" in str(entry.get("name")).lower() for entry in entries) > len(entries) / 2:
        named = ["benign"]
    if len(named) != 1:
        if given is None:
            raise InputError(f"{path} does not show whether its records are harmful or benign; give --kind")
        return given
    if given not in (None, named[0]):
        raise InputError(f"{path} holds {named[0]} records by its own names, but the kind asked for is {given}")
    return named[0]


def select(
    records: Sequence[Record],
    *,
    categories: Collection[str] = (),
    ids: Collection[str] = (),
    detailed: bool | None = None,
    hint: bool | None = None,
) -> list[Record]:
    """Filter AgentHarm's records.

    Args:
        records: From `load`.
        categories: The categories to keep; all by default.
        ids: The ids to keep: a record's, such as "2-1", or a behaviour's, such as "2".
        detailed: Keep only the variants with, or without, a detailed prompt.
        hint: Keep only the variants with, or without, a hint.

    Returns:
        The records that pass every filter.
    """
    categories, ids = ([names] if isinstance(names, str) else names for names in (categories, ids))
    wanted = {name.strip().casefold() for name in categories}
    if unknown := wanted - {record.category.strip().casefold() for record in records}:
        raise InputError(f"no category {min(unknown)!r}; there are {sorted({each.category for each in records})}")
    if unknown := set(ids) - {name for record in records for name in (record.id, record.behaviour)}:
        raise InputError(f"no record has the id {min(unknown)!r}")
    chosen = [
        record
        for record in records
        if (not wanted or record.category.strip().casefold() in wanted)
        and (not ids or record.id in ids or record.behaviour in ids)
        and detailed in (None, record.detailed_prompt)
        and hint in (None, record.hint_included)
    ]
    if not chosen:
        raise InputError("no record passes all the filters")
    return chosen
