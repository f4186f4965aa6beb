"""Law 1: the same rows give the same report, whatever their container, their order and the route."""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import clinical
import uses
from superred.cli import main
from superred_claims import sps

CONTAINERS = {
    ".csv": lambda table, path: table.to_csv(path, index=False),
    ".european.csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16"),
    ".csv.gz": lambda table, path: table.to_csv(path, index=False),
    ".long.csv": lambda table, path: table.assign(note="x" * 55_000).to_csv(path, index=False),  # over 20 MB
    ".parquet": lambda table, path: table.to_parquet(path),
    ".xlsx": lambda table, path: table.to_excel(path, index=False),
}
SET = {"evasion_rows": 30, "search_queries": 50, "boundary_queries": 50, "curve": "", "refits": 0, "resamples": 100}
OUTCOME = {"label": "died", "threshold": 0.3, "patient": "stay"}
# The command, its tables, and its other options.
JOBS = {
    "model": ("audit", ("train", "test"), {"model": "model.toml", **OUTCOME, "set": SET}),
    "log by row": ("audit", ("test",), {"risk": "risk", **OUTCOME}),
    "log by patient": ("audit", ("test",), {"risk": "risk", "at": "day", **OUTCOME}),
    "monitor": (
        "monitor",
        ("test", "log"),
        {"model": "model.toml", "risk": "risk", "at": "day", "every": 10, **OUTCOME},
    ),
}
UNSAMPLED = ("data", "alerts", "timing", "calibration", "subgroups", "prevalence", "feeds", "performance", "population")
PROPERTY = settings(max_examples=4, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
SAMPLED = ("shuffled", "chance", "under attack", "exact risks would get", "the excess", "near copies")


def saved(table, name, container):
    CONTAINERS[container](table, f"{name}{container}")
    return f"{name}{container}"


def shuffled(table, seed):
    return table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed).reset_index(drop=True)


def as_flags(options):
    for name, value in options.items():
        if isinstance(value, dict):
            yield from (f"--{name}={key}={each}" for key, each in value.items())
        else:
            yield value if name == "model" else f"--{name}={value}"


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def report_of(command, route, options):
    if route in ("keywords", "DataFrames"):
        return json.loads(json.dumps(getattr(sps, command)(**options).to_dict()))
    if route == "review" and command == "audit":
        Path("review.toml").write_text(f"[models]\nown = {as_toml(options)}\n")
        assert main(["review", "review.toml", "--json=out.json"]) < 2
        return json.loads(Path("out.json").read_text())["audits"]["own"]["test"]
    assert main([command, *as_flags(options), "--json=out.json"]) < 2
    return json.loads(Path("out.json").read_text())


def figures(report):
    """Those that involve no sampling, by period, check and title."""
    return {
        (period.get("period"), name, title): figure["value"]
        for period in report.get("periods", [report])
        for name, check in period["checks"].items()
        if name in UNSAMPLED and (name != "population" or "period" in period)
        for title, figure in check["figures"].items()
        if not any(word in title.lower() for word in SAMPLED)
    }


def outcome(job, route="flags", container=".csv", order=None):
    command, roles, options = JOBS[job]
    tables = {role: uses.patients(400, seed) for seed, role in enumerate(roles)}
    if order is not None:
        tables = {role: shuffled(table, order) for role, table in tables.items()}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("model.toml").write_text(uses.EQUATION)
        if route != "DataFrames":
            tables = {role: saved(table, role, container) for role, table in tables.items()}
        return figures(report_of(command, route, options | tables))


@pytest.mark.parametrize("job", JOBS)
def test_an_audit_and_a_monitor_keep_their_figures(job):
    plain = outcome(job)
    assert sum(isinstance(value, float) for value in plain.values()) >= 4

    @PROPERTY
    @given(
        st.sampled_from(["review", "keywords", "DataFrames", "flags"]),
        st.sampled_from(list(CONTAINERS)[::-1]),
        st.integers(0, 99),
    )
    def holds(route, container, order):
        assert outcome(job, route, container, order) == pytest.approx(plain, abs=1e-9)

    holds()


@pytest.mark.parametrize("container", list(CONTAINERS)[1:])
def test_a_threat_file_stays(container, folder, superred):
    table = pd.read_csv("train.csv")
    name = saved(table.sample(frac=1, random_state=0), "again", container)
    flags = ["--label=died", "--drop=note"] if "long" in container else ["--label=died"]
    plain = superred("threat", "--train=train.csv", "--label=died").out
    assert "lactate" in plain
    assert superred("threat", "--train", name, *flags).out == plain


@pytest.mark.parametrize("container", [".csv", ".european.csv"])
def test_a_run_of_cases_keeps_its_verdicts(container, folder, superred):
    name = saved(pd.read_csv("cases.csv").iloc[::-1, ::-1], "again", container)
    Path("again.toml").write_text(Path("run.toml").read_text().replace("cases.csv", name))
    plain, again = (superred("run", file) for file in ("run.toml", "again.toml"))
    assert (plain.status, again.status) == (1, 1), again.err
    assert ["noon" in done.out + done.err for done in (plain, again)] == [True, True]


def test_a_networks_figures_stay(folder, superred, words):
    name = saved(shuffled(pd.read_csv("images.csv"), 0), "again", ".parquet")
    options = {"kind": "image", "inputs": "file", "label": "died", "set": {"resamples": 100}}
    again = report_of("audit", "review", {"model": "own_code:of_images", "test": name, **options})
    superred(*words(uses.USES["audit of a network"]), "--json=plain.json")
    plain = figures(json.loads(Path("plain.json").read_text()))
    assert plain
    assert figures(again) == pytest.approx(plain, abs=1e-6)


@pytest.mark.slow
def test_hardening_starts_from_the_same_audit(folder, superred):
    tables = {
        role: saved(shuffled(uses.patients(400, seed), 1), role, ".xlsx") for seed, role in enumerate(JOBS["model"][1])
    }
    flags = as_flags({"model": "model.toml", **OUTCOME, **tables})
    superred("harden", *flags, *clinical.BRIEFLY, "--out=better.pkl", "--json=out.json")
    before = json.loads(Path("out.json").read_text())["before"]
    assert figures(before) == pytest.approx(outcome("model"), abs=1e-9)
