"""In a real Jupyter kernel, which already runs an event loop."""

import pytest
from bs4 import BeautifulSoup

pytestmark = [pytest.mark.offline, pytest.mark.slow]

CELLS = {
    "set-up": """
import asyncio
from functools import partial
import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.linear_model import LogisticRegression
from superred import Sweep
from superred_claims import goals, sps
from superred_optimizers.text import Direct
from superred_targets.agent import ChatTarget

assert asyncio.get_running_loop().is_running()
rng = np.random.default_rng(0)
x = rng.normal(size=(2000, 3))
y = (x.sum(axis=1) + rng.logistic(size=2000) > 2).astype(int)
model = LogisticRegression(class_weight="balanced").fit(x[:1000], y[:1000])
subject = sps.prepare(model, (x[:1000], y[:1000]), (x[1000:], y[1000:]), threshold=0.2)
brief = evolve(sps.STRICT, curve=(), evasion_rows=40, search_queries=50, boundary_queries=50, refits=0, resamples=100)
""",
    "hardening": "hardening = sps.harden(subject, brief, same_family=True)\nhardening",
    "report": "hardening.before",
    "findings": "set(hardening.to_frame().query('id == \"miscalibrated\"').audit)",
    "few rows": """
log = pd.DataFrame({"risk": [0.1] * 60 + [0.9] * 20, "died": [0] * 54 + [1] * 24 + [0] * 2})
report = sps.audit(test=log, risk="risk", label="died", threshold=0.5)
bool(report.conditions) and {each.id for each in report.conditions} <= set(report.to_frame().query("blocks").id)
""",
    "sweep": """
sweep = Sweep(
    optimizers={"direct": Direct},
    targets={"parrot": partial(ChatTarget, lambda messages: 'canary "><script>alert(1)</script>')},
    scopes={"user": "prompt.user"},
    security_claim=goals.claim(["Say it."], goals.says("canary")),
).run_sync()
sweep
""",
    "cells": "sweep.to_frame().broken.tolist()",
}


def page_in(output):
    [frame] = BeautifulSoup(output["text/html"], "html.parser").find_all()
    assert (frame.name, frame.has_attr("sandbox")) == ("iframe", True)
    page = BeautifulSoup(frame["srcdoc"], "html.parser")
    assert page.find("script") is None
    return page.get_text()


def test_reports_show_themselves_and_give_tables():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS.values()])
    nbclient.NotebookClient(notebook, timeout=600).execute()
    shown = {
        name: output.data
        for name, cell in zip(CELLS, notebook.cells, strict=True)
        for output in cell.outputs
        if output.output_type == "execute_result"
    }
    assert "miscalibrated" in page_in(shown["report"])
    assert "is better on the test rows" in page_in(shown["hardening"])
    assert "<script>alert(1)</script>" in page_in(shown["sweep"])
    assert [shown[name]["text/plain"] for name in ("findings", "few rows", "cells")] == ["{'before'}", "True", "[1, 1]"]
