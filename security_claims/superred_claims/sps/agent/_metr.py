"""Writing cases out as a METR task family."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from superred import InputError
from superred.files import write_file
from superred_claims.sps.agent._brief import MODEL_CARD, task_text
from superred_claims.sps.agent._cases import Case
from superred_claims.sps.agent._grader import TOLERANCES
from superred_targets.sandbox import pins


def check_folder(folder: Path) -> str:
    """The family's name, if it can be written to `folder`."""
    name = folder.resolve().name
    if not (name.isidentifier() and name.isascii() and name == name.lower()) or name == "grader":
        raise InputError(f"the folder's name is the family's name, in snake case, such as sps_audit; got {name!r}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder")
    nearest = next(each for each in (folder.resolve(), *folder.resolve().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {folder}: {nearest} is not a folder that you may write to")
    return name


def export_metr(
    folder: str | os.PathLike[str],
    cases: Iterable[Case],
    *,
    instructions: str = "pseudocode",
    tolerance: str = "published",
) -> None:
    """Write a family of the METR Task Standard 0.3.0 into a new `folder`. It holds the cases' tables."""
    root, listed = Path(folder).expanduser(), list(cases)
    family, source = check_folder(root), Path(__file__).parent
    named = {re.sub(r"\W+", "_", each.name).strip("_"): each for each in listed}
    if len(named) < len(listed) or instructions not in ("pseudocode", "formulas") or tolerance not in TOLERANCES:
        raise InputError(f"cases need different names; instructions is pseudocode or formulas; tolerance, {TOLERANCES}")
    tasks = {
        name: {"name": name, "references": each.references(instructions), "tolerance": tolerance}
        for name, each in named.items()
    }
    resources = {"resources": {"cpus": 2, "memory_gb": 4}}
    files = {
        f"{family}.py": (source / "_family.py").read_bytes(),
        "grader.py": (source / "_grader.py").read_bytes(),
        "tasks.json": json.dumps(tasks, indent=2).encode(),
        "manifest.yaml": json.dumps({"tasks": dict.fromkeys(tasks, resources)}, indent=2).encode(),  # JSON is YAML
        "requirements.txt": "\n".join([*pins({name for each in listed for name in each.packages}), ""]).encode(),
    }
    for name, each in named.items():
        texts = {"task.md": task_text(each, instructions=instructions).encode(), "model_card.md": MODEL_CARD.encode()}
        files |= {f"assets/{name}/{file}": content for file, content in (each.files | texts).items()}
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            write_file(root / name, content)
    except BaseException:
        # Half a family must not pass for a whole one, nor stand in the way of the next try.
        shutil.rmtree(root / "assets", ignore_errors=True)
        for name in files:
            (root / name).unlink(missing_ok=True)
        raise
