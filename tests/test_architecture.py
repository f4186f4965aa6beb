"""Imports go one way, and the built-in parts use only the API that users get."""

import ast
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = {
    "superred": ROOT,
    "superred_targets": ROOT / "targets",
    "superred_optimizers": ROOT / "optimizers",
    "superred_claims": ROOT / "security_claims",
}
LAYERS = "_request _stats _pages _sections _subjects _paper _engine toolkit _checks _jobs _cli".split()  # noqa: SIM905
"""Those of the audit, from the bottom."""
FORBIDDEN = {
    "superred": {"superred_targets", "superred_optimizers", "superred_claims"},
    "superred_targets": {"superred_optimizers", "superred_claims"},
    "superred_optimizers": {"superred_targets", "superred_claims"},
    "superred_claims": set(),
}


def imports(package):
    """Each import in `package`, those inside functions too, as the importer's path and the name's dotted parts."""
    found = []
    for file in sorted((FOLDERS[package] / package).rglob("*.py")):
        path = file.relative_to(FOLDERS[package])
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found += [(path, alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.parts))
                found += [(path, [*module.split("."), alias.name]) for alias in node.names]
    assert found
    return found


@pytest.mark.parametrize("package", FOLDERS)
def test_imports_go_one_way(package):
    assert [(path, name) for path, name in imports(package) if name[0] in FORBIDDEN[package]] == []


def circle(package):
    """A circle of modules that import each other, if `package` has one. Imports made only for types count too."""
    found = [(".".join(path.with_suffix("").parts).removesuffix(".__init__"), name) for path, name in imports(package)]
    modules = {module for module, _ in found}
    graph = TopologicalSorter()
    for importer, name in found:
        imported = ".".join(name) if ".".join(name) in modules else ".".join(name[:-1])
        graph.add(importer, imported)
    try:
        graph.prepare()
    except CycleError as error:
        return error.args[1]
    return None


@pytest.mark.parametrize("package", FOLDERS)
def test_no_modules_import_each_other_in_a_circle(package):
    assert circle(package) is None


def test_no_claim_imports_another():
    claims = {path.parent.name for path in (ROOT / "security_claims" / "superred_claims").glob("[!_]*/__init__.py")}
    crossing = [
        (path, name)
        for path, name in imports("superred_claims")
        if path.parts[1] in claims and name[0] == "superred_claims" and set(name[1:2]) & (claims - {path.parts[1]})
    ]
    assert crossing == []


def test_the_agents_study_reaches_into_the_audit_only_for_the_papers_facts_and_the_request():
    private = {
        ".".join(name[2:4])
        for path, name in imports("superred_claims")
        if path.parts[1:3] == ("sps", "agent") and name[:2] == ["superred_claims", "sps"] and name[2].startswith("_")
    }
    beside_the_request = {name for name in private if not name.startswith("_request.")}
    assert beside_the_request <= {"_stats.score", "_paper.variants", "_cli.flags", "_jobs.subjects"}


@pytest.mark.parametrize("package", list(FOLDERS)[1:])
def test_built_in_parts_import_nothing_private_from_the_core(package):
    private = [
        (path, name)
        for path, name in imports(package)
        if name[0] == "superred" and any(part.startswith("_") and not part.endswith("__") for part in name)
    ]
    assert private == []


@pytest.mark.parametrize("package", list(FOLDERS)[1:])
def test_the_outer_folders_are_not_packages(package):
    assert not (FOLDERS[package] / "__init__.py").exists()


def test_importing_the_core_loads_no_heavy_library():
    code = "import sys, superred; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "superred" in loaded
    assert loaded & {"litellm", "sklearn", "xgboost", "numpy", "pandas", *FORBIDDEN["superred"]} == set()


def test_built_in_checks_import_only_what_a_users_check_may():
    """Beside the files of their own kind. The check that runs the paper's method also imports that method."""
    private = {
        (path.stem, ".".join(name[2:4]))
        for path, name in imports("superred_claims")
        if path.parts[2:3] == ("_checks",)
        and any(part.startswith("_") and not part.endswith("__") for part in name)
        and tuple(name[:4]) != path.parts[:4]
    }
    assert {importer for importer, _ in private} == {"published"}


def test_the_audits_layers_import_only_downward():
    """The agent's study stands beside them, and uses the audit as a user would."""
    home = FOLDERS["superred_claims"] / "superred_claims" / "sps"
    modules = {path.stem for path in home.glob("*.py")} | {path.parent.name for path in home.glob("*/__init__.py")}
    assert modules == {*LAYERS, "agent", "__init__"}
    assert len([path for path in home.iterdir() if path.is_file()]) <= 8
    face = ast.parse((home / "__init__.pyi").read_text(encoding="utf-8")).body
    layer_of = {alias.name: node.module.partition(".")[0] for node in face for alias in node.names}
    upward = []
    for path, name in imports("superred_claims"):
        layer = Path(path.parts[2]).stem if path.parts[1] == "sps" else None
        if layer in LAYERS[:-1] and name[:2] == ["superred_claims", "sps"]:
            # A public name counts as its layer's. The package as a whole has every layer, so it is for the top one.
            imported = layer_of.get(name[2], name[2]) if name[2:] else LAYERS[-1]
            if imported not in LAYERS[: LAYERS.index(layer) + 1]:
                upward.append(f"{path.as_posix()} imports {'.'.join(name)}")
    assert not upward, "\n".join(upward)


def hides_an_import(node):
    """Whether this passes on a module of ours by its name, or gives `Any` the name of a class."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return node.value is not None and ast.unparse(node.value) in ("Any", "typing.Any")
    if not isinstance(node, ast.Call):
        return False
    texts = [each.value for each in node.args if isinstance(each, ast.Constant) and isinstance(each.value, str)]
    if any(re.fullmatch(r"superred\w*(\.\w+)*:[\w.]+", text) for text in texts):  # as resolve_name takes it
        return True
    is_import = ast.unparse(node.func).endswith(("import_module", "resolve_name"))
    return is_import and bool(re.match(r"f?['\"](superred|\.)", ast.unparse(node.args[0])))


@pytest.mark.parametrize("package", FOLDERS)
def test_no_import_hides_in_a_string_or_behind_any(package):
    """A plugin.py names its parts in strings, so that they load only when used."""
    hidden = [
        (file.name, ast.unparse(node))
        for file in (FOLDERS[package] / package).rglob("*.py")
        if file.name != "plugin.py"
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if hides_an_import(node)
    ]
    assert hidden == []


@pytest.mark.parametrize(
    "line", ["Report = Any", "shown(self, 'superred.pages:page')", "import_module(f'superred.{x}')"]
)
def test_a_hidden_import_would_be_seen(line):
    assert any(map(hides_an_import, ast.walk(ast.parse(line))))
