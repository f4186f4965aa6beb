"""Law 5: no file changes but the outputs that were named."""

from itertools import product
from pathlib import Path

import uses
from superred.plugins import available

SUFFIXES = {"--json": ".json", "--html": ".html", "--store": ".db", "--exposure": ".csv", "--export": ".csv"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).parts[0]: path.read_bytes() for path in files}


def output_of(use, flag):
    if use.command == "metr-export":
        return "named"
    return f"named{flag.replace('--', '_')}{SUFFIXES.get(flag, '.jsonl')}"


def test_every_command_has_a_use():
    assert {use.command for use in uses.USES.values()} == set(available("commands"))


def test_only_the_named_outputs_change(use, folder, words, superred):
    for stem, suffix in product({Path(name).stem for name in use.reads}, (".html", ".json", ".db", ".txt")):
        if not (folder / f"{stem}{suffix}").exists():
            (folder / f"{stem}{suffix}").write_text("The user's own.")
    before = contents(folder)
    named = {flag: output_of(use, flag) for flag in use.writes}
    superred(*words(use), *(word for pair in named.items() for word in pair if word))
    after = contents(folder)
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    assert changed <= {*named.values(), *(f"better{suffix}" for suffix in use.beside), "labels"}
    assert changed >= set(named.values())


def test_an_output_never_replaces_an_input(use, folder, words, superred):
    before = contents(folder)
    for number, (flag, name) in enumerate(product(use.writes, use.reads)):
        (folder.parent / f"{number}{name}").symlink_to(folder / name)
        spelling = [name, f"./{name}", folder / name, folder.parent / f"{number}{name}"][number % 4]
        others = ["--out", "built.jsonl"] if use.command == "drugbench-build" and flag != "--out" else []
        assert superred(*words(use), *others, *filter(None, [flag]), spelling).status == 2, (flag, name)
    assert contents(folder) == before


def test_a_file_that_was_not_named_is_kept(folder, superred, words):
    for name in ("runs.html", "better.ranges.json", "better.rebuild.py"):
        (folder / name).write_text("The user's own.")
    before = contents(folder)
    assert [superred(*words(uses.USES[name])).status for name in ("report", "harden")] == [2, 2]
    assert contents(folder) == before


def test_a_review_does_not_write_over_a_module(folder, superred):
    Path("helper.py").write_text("KEPT = 1")
    assert (superred("review", "review.toml", "--html=helper.py").status, Path("helper.py").read_text()) == (
        2,
        "KEPT = 1",
    )
