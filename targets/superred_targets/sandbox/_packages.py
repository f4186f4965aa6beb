"""Which of the host's Python packages a sandbox gets."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from importlib import metadata
from pathlib import Path

from superred_targets.sandbox._shell import SandboxError


def with_requirements(packages: Collection[str]) -> dict[str, metadata.Distribution]:
    """The named distributions and all that they need, except superred: its audit is what an agent must not see."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    found: dict[str, metadata.Distribution] = {}
    waiting = [*packages]
    while waiting:
        if (name := canonicalize_name(waiting.pop())) in found or name == "superred":
            continue
        try:
            found[name] = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            if name in map(canonicalize_name, packages):
                raise SandboxError(f"the sandbox needs the package {name}, which is not installed") from None
            continue
        needs = map(Requirement, found[name].requires or ())
        waiting += [need.name for need in needs if need.marker is None or need.marker.evaluate({"extra": ""})]
    return dict(sorted(found.items()))


@cache
def installed_paths(packages: frozenset[str]) -> tuple[Path, ...]:
    """Their files and folders at the top of site-packages."""
    paths = set()
    for name, distribution in with_requirements(packages).items():
        tops = {file.parts[0] for file in distribution.files or ()} | {name.replace("-", "_")}
        tops |= set((distribution.read_text("top_level.txt") or "").split())
        # The shared __pycache__ has the bytecode of other packages' modules.
        paths |= {Path(str(distribution.locate_file(top))) for top in tops - {"..", "__pycache__", "/"}}
    return tuple(sorted(path for path in paths if path.exists()))


def pins(packages: Collection[str]) -> list[str]:
    """Requirements that give a Linux machine the host's versions."""
    found = with_requirements(packages)
    # Which GPU libraries go with a package depends on the machine, so they are left to pip.
    return [
        f"{name}=={distribution.version.partition('+')[0]}"
        for name, distribution in found.items()
        if not name.startswith("nvidia-")
    ]
