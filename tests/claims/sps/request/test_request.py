"""An option is at once a flag, a keyword and a key of a review."""

import json
import os
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from PIL import Image

import clinical
import options_page
from superred import InputError
from superred_claims import sps
from superred_claims.sps._cli.audit import AUDIT
from superred_claims.sps._cli.flags import options_in
from superred_claims.sps._jobs.review import file as review_file
from superred_claims.sps._request import values
from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import CONSENTS, OPTIONS, Request

# By kind: the texts after the flag, the TOML value, the Python value, and what the request then holds.
SPELT = [
    (values.ONE, ["a b"], '"a b"', "a b", "a b"),
    (values.NESTED, ['{"a": 1}'], """'{"a": 1}'""", '{"a": 1}', '{"a": 1}'),
    (values.SWITCH, [], "true", np.True_, True),
    (values.NUMBER, ["2"], "2", 2, 2.0),
    (values.WHOLE_NUMBER, ["0"], "0", 0, 0),
    (values.BOUNDS, ["-1,1"], "[-1, 1]", (-1, 1), (-1.0, 1.0)),
    *((kind, ["a.csv"], '"a.csv"', "a.csv", Path("a.csv")) for kind in (values.PATH, values.PATH_OR_OBJECT)),
    (values.MODEL, ["m.skops"], '"m.skops"', Path("m.skops"), Path("m.skops")),
    (values.PATHS, ["a", "b"], '["a", "b"]', ["a", "b"], (Path("a"), Path("b"))),
    (values.COLUMNS, ["a, b", "c"], '["a,b", "c"]', ["a", "b", "c"], ("a", "b", "c")),
    (values.VALUES, ["?", "a,b"], '["?", "a,b"]', ("?", "a,b"), ("?", "a,b")),
    (values.LABELS, ["dead"], '["dead"]', "dead", "dead"),
    (values.REASONS, ["a=b = c"], '{ a = "b = c" }', {"a": "b = c"}, {"a": "b = c"}),
    (values.SETTINGS, ["A.b-c=x"], '{ a.B_c = "x" }', {"a": {"b_c": "x"}}, {"a.b_c": "x"}),
    (values.LEVELS, ['w=a, "b,c"'], '{ w = ["a", "b,c"] }', {"w": ("a", "b,c")}, {"w": ["a", "b,c"]}),
    (values.SHEETS, ["test=a=b"], '{ test = "a=b" }', {"test": "a=b"}, {"test": "a=b"}),
    (values.HEADERS, ["X-Key:a:b"], '{ X-Key = "a:b" }', ["X-Key:a:b"], {"X-Key": "a:b"}),
]
OF_AN_AUDIT = [option for option in OPTIONS.values() if option.applies & For.AUDIT]


def spellings(option):
    if option.kind.choices:
        last = option.kind.choices[-1]
        return [last.swapcase()], f'"{last}"', last, last
    return next(rest for kind, *rest in SPELT if kind is option.kind)


@pytest.mark.parametrize("option", OF_AN_AUDIT, ids=lambda option: option.name)
def test_an_option_is_a_flag_a_keyword_and_a_key(option, tmp_path, monkeypatch):
    texts, in_toml, in_python, held = spellings(option)
    AUDIT.configure(parser := ArgumentParser())
    words = texts if option.name == "model" else [f"{option.flag}={text}" for text in texts] or [option.flag]
    assert Request.of(options_in(parser.parse_args(words))).given[option.name] == held

    def stop(options):
        raise StopIteration(Request.of(options))

    monkeypatch.setattr("superred_claims.sps._jobs.requested.checked_request", stop)
    for keyword in option.spellings:
        with pytest.raises(StopIteration) as stopped:
            sps.audit(**{"risk": "risk", keyword: in_python})
        assert stopped.value.value.given[option.name] == held

    if option.name != "profile":
        monkeypatch.setattr(review_file, "checked_request", Request.of)
        key = option.spellings[0].replace("_", "-").title()
        subject = "model" if option.name == "data" else "risk"  # a log takes the test rows of `data` as its `test`
        (tmp_path / "r.toml").write_text(f'[audit]\n{subject} = "a"\n[models.own]\n{key} = {in_toml}\n')
        assert (
            review_file.ReviewFile.load(tmp_path / "r.toml", CONSENTS).audits["own"]["test"].given[option.name] == held
        )


@pytest.mark.parametrize(("text", "held"), [("a, b", ("a", "b")), ('"Weight, kg",b', ("Weight, kg", "b"))])
def test_one_text_names_the_same_columns_as_a_flag_and_as_a_keyword(text, held):
    assert OPTIONS["groups"].from_user([text]) == held
    assert [Request.of({"groups": given}).people.groups for given in (text, list(held))] == [held, held]


def test_the_manual_lists_the_options_as_they_are_declared():
    assert options_page.PAGE.read_text(encoding="utf-8") == options_page.page()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = clinical.invented(600)
    clinical.as_flags(table, tmp_path)
    model = clinical.scaled_logistic().fit(table[:300][["lactate", "pulse"]], table.died[:300])
    skops.io.dump(model, "model.skops")
    table.assign(risk=model.predict_proba(table[["lactate", "pulse"]])[:, 1]).to_csv("log.csv", index=False)
    return tmp_path


LOG = {"test": "log.csv", "risk": "risk", "label": "died", "threshold": 0.3}


def test_python_takes_paths_a_store_and_outputs(folder, superred):
    options = {"label": "died", "store": "a.db", "profile": clinical.BRIEF, "json": "python.json"}
    report = sps.audit("model.skops", "train.csv", "test.csv", **options)
    tables = "--train=train.csv", "--test=test.csv", "--label=died"
    superred("audit", "model.skops", *tables, *clinical.BRIEFLY, "--json=command.json")
    written = [json.loads((folder / f"{name}.json").read_text()) for name in ("python", "command")]
    assert written[0] == written[1]
    assert (written[0]["sps"], written[0]["subject"]["name"]) == (report.sps, "model.skops")
    assert "strict audit of model.skops" in superred("show", "a.db").out


def test_a_gate_that_is_missed_in_python_raises(folder):
    with pytest.raises(sps.GateMissed, match="and PRODUCTION is required") as missed:
        sps.audit(**LOG | {"threshold": 0.99}, require="PRODUCTION")
    assert missed.value.report.verdict != "PRODUCTION"


def test_an_error_names_an_option_as_its_caller_spelt_it(folder, superred):
    with pytest.raises(InputError, match=r"^lead= needs event_at=: "):
        sps.audit(**LOG, lead="6h")
    flags = [f"--{name}={value}" for name, value in LOG.items()]
    assert "--lead needs --event-at: " in superred("audit", *flags, "--lead=6h").err
    keys = "".join(f"{name} = {json.dumps(value)}\n" for name, value in LOG.items())
    (folder / "r.toml").write_text(f'[models.own]\n{keys}lead = "6h"\n')
    assert "`lead` needs `event_at`: " in superred("review", "r.toml").err


def test_a_keyword_that_is_no_option_is_refused():
    with pytest.raises(TypeError, match="'treshold'; did you mean 'threshold'"):
        sps.audit(treshold=0.3)
    with pytest.raises(TypeError, match="'store'"):
        sps.prepare_log("log.csv", store="a.db")
    assert "event_at: the event's time" in sps.prepare_log.__doc__


def test_a_reviews_settings_add_up_however_they_are_spelt(folder):
    keys = "".join(f"{name} = {json.dumps(value)}\n" for name, value in LOG.items())
    common = f'[audit]\n{keys}set = {{ prevalence.lowest = 0.6, "alerts.most-missed" = 0.1 }}\n'
    own = '[models]\nown = { set = ["prevalence.highest=0.9", "Alerts.most_missed=0.2"] }\n'
    (folder / "r.toml").write_text(common + own)
    request = review_file.ReviewFile.load(folder / "r.toml").audits["own"]["test"]
    assert request.standard.set == {"prevalence.lowest": 0.6, "prevalence.highest": "0.9", "alerts.most_missed": "0.2"}
    (folder / "r.toml").write_text(common + own + "[tests]\nnorth = { set = { prevalence.highest = 0.8 } }\n")
    with pytest.raises(InputError, match="'set' is given for both a model and a test table"):
        review_file.ReviewFile.load(folder / "r.toml")


@pytest.mark.parametrize(("required", "status"), [("CONDITIONAL", 0), ("PRODUCTION", 1)])
def test_a_reviews_own_gate_counts(folder, superred, required, status):
    keys = "".join(f"{name} = {json.dumps(value)}\n" for name, value in LOG.items())
    (folder / "r.toml").write_text(f'[models.own]\n{keys}require = "{required}"\n')
    assert superred("review", "r.toml").status == status


def test_no_output_is_a_python_file_and_no_table_has_two_headers(folder):
    with pytest.raises(InputError, match="json= names a Python file"):
        sps.audit(**LOG, json="helper.py")
    table = clinical.invented()
    rows = pd.concat({"labs": table[["lactate", "pulse"]]}, axis=1)
    with pytest.raises(InputError, match="several levels of names"):
        sps.prepare("model.skops", test=(rows, table.died))


def test_no_output_replaces_an_image(folder, superred):
    Image.new("L", (8, 8)).save("a.png")
    (folder / "images.csv").write_text("file,died\na.png,0\na.png,1\n")
    before = (folder / "a.png").read_bytes()
    flags = "--kind=image", "--test=images.csv", "--inputs=file", "--label=died", "--html=a.png"
    done = superred("audit", "numpy:mean", *flags)
    assert (done.status, "uses that file" in done.err, (folder / "a.png").read_bytes()) == (2, True, before)


@pytest.mark.parametrize("until", ["2030-06-30", "20300630", '"2030-06-30"', "2030-06-30T12:00:00"])
def test_an_acceptance_ends_on_its_day_however_that_is_typed(folder, until):
    keys = "".join(f"{name} = {json.dumps(value)}\n" for name, value in LOG.items())
    accept = f'[accept.weak_model]\nreason = "A pilot"\nowner = "Safety"\nuntil = {until}\n'
    (folder / "r.toml").write_text(f"[models.own]\n{keys}{accept}")
    assert str(review_file.ReviewFile.load(folder / "r.toml").acceptances[0].until) == "2030-06-30"


def test_a_report_stays_where_it_was_asked_for_if_the_model_changes_the_folder(folder):
    (folder / "vendor").mkdir()

    def risk(table):
        os.chdir(folder / "vendor")
        return 1 / (1 + np.exp(2 - table.lactate))

    sps.audit(risk, test=clinical.invented()[["lactate", "died"]], label="died", profile=clinical.BRIEF, json="a.json")
    assert [(home / "a.json").exists() for home in (folder, folder / "vendor")] == [True, False]
