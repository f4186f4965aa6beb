"""A review as a board relies on it: what is accepted, the printed record, the cards and the gate."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit

import manual
import uses
from browser import clipped_on_a_phone, opened
from superred import InputError
from superred.store import Store
from superred.testing import assert_holds
from superred_claims import sps
from superred_claims.sps._engine.acceptances import refusal_of
from superred_claims.sps._jobs.review.acceptances import Acceptance, ruled
from superred_claims.sps._jobs.review.cards import card_paths
from superred_claims.sps._sections.verdict import Condition

SHARED = """[audit]
test = "all.csv"
label = "died"
threshold = 0.15
features = "none"
set.resamples = 100
"""
TWO = '[models]\nours = { risk = "ours" }\nvendor = { risk = "vendor" }\n'
SITES = '[tests]\nnorth.where.site = "north"\nsouth.where.site = "South"\n'
RISK = 'reason = "Known"\nowner = "Safety"\nuntil = 2099-01-01\n'
GAP = f"[[accept.subgroup_gap]]\n{RISK}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`ours` understates the risk of the oldest, `vendor` that of one race, and `low` everyone's, most in the south."""
    rng, rows = np.random.default_rng(0), 5000
    z = rng.normal(-1.8, 1.3, rows)
    table = pd.DataFrame({"age": rng.integers(30, 88, rows), "race": rng.choice(["A", "B"], rows, p=[0.88, 0.12])})
    table = table.assign(died=(rng.random(rows) < expit(z)) * 1, site=rng.choice(["north", "south"], rows))
    table["ours"], table["vendor"] = expit(z - 1.5 * (table.age >= 80)), expit(z - 1.5 * (table.race == "B"))
    table["low"] = expit(z) / np.where(table.site == "north", 2, 4)
    table["both"] = expit(z - 1.7 * ((table.age >= 80) | (table.race == "B")))
    folder = tmp_path_factory.mktemp("record")
    table.to_csv(folder / "all.csv", index=False)
    return folder


def written(folder, text):
    (folder / "r.toml").write_text(text, encoding="utf-8")
    return folder / "r.toml"


def accepted(review):
    return [
        model
        for model, by_table in review.reports.items()
        if any(each.accepted for each in by_table["test"].conditions if each.id == "subgroup_gap")
    ]


@pytest.mark.parametrize(
    ("accept", "lifted", "covers"),
    [
        (GAP + 'models = ["ours"]', ["ours"], ["ours on test (age 80 and over)"]),
        (GAP + 'columns = ["Race"]', ["vendor"], ["vendor on test (race B)"]),
        (GAP + 'models = ["ours"]\ncolumns = ["race"]', [], ["nothing"]),
        (
            f'{GAP}models = ["ours"]\n{GAP}',
            ["ours", "vendor"],
            ["ours on test (age 80 and over)", "vendor on test (race B)"],
        ),
    ],
)
def test_an_acceptance_covers_what_it_names(folder, accept, lifted, covers):
    review = sps.review(written(folder, SHARED + TWO + accept))
    assert (accepted(review), list(map(str, review.rulings)), review.errors()) == (lifted, covers, [])
    assert [model for model in review.reports if review.verdict(model) != "NOT RECOMMENDED"] == lifted


@pytest.mark.parametrize(
    "text",
    [TWO + GAP, 'accept.subgroup_gap = "Known"\n' + TWO, '[models]\nours = { risk = "both" }\n' + GAP],
    ids=["two models", "a key", "two groups"],
)
def test_one_that_is_too_broad_is_not_applied_and_the_reports_are_written(superred, folder, tmp_path, text):
    outputs = "--json", tmp_path / "r.json", "--junit", tmp_path / "r.xml", "--store", tmp_path / "r.db"
    done = superred("review", written(folder, SHARED + text), "--require=none", *outputs)
    assert (done.status, 'models = ["ours"]' in done.err, "columns = [" in done.err) == (2, True, True), done.err
    assert set(json.loads((tmp_path / "r.json").read_text())["verdicts"].values()) == {"NOT RECOMMENDED"}
    assert "it was not applied" in done.out
    assert "was not applied" in ElementTree.parse(tmp_path / "r.xml").find(".//error").text
    assert Store(tmp_path / "r.db").load(1).aggregate().verdict == "NOT RECOMMENDED"


@pytest.mark.parametrize(("models", "is_refused"), [((), True), (("a", "b"), False)])
def test_a_low_score_counts_too(models, is_refused):
    low = sps.Report(sps=50, components={}, verdict="NOT RECOMMENDED", profile="strict")
    low = evolve(low, conditions=(Condition("low_score", "Low."),))
    asked = Acceptance(finding="low_score", reason="Known", models=models)
    [ruling], _ = ruled([asked], {"a": {"test": low}, "b": {"test": low}})
    assert (str(ruling), ruling.refusal is not None) == ("a on test; b on test", is_refused)


@pytest.mark.parametrize(("columns", "is_refused"), [(["age"], False), ([None], False), (["age", None], True)])
def test_a_review_refuses_the_acceptances_that_an_audit_does(columns, is_refused):
    findings = [sps.Finding("leak", "severe", "Leaks.", column=name) for name in columns]
    report = sps.Report(sps=50, components={}, verdict="NOT RECOMMENDED", profile="strict")
    report = evolve(report, findings=findings)
    [ruling], _ = ruled([Acceptance(finding="leak", reason="Known")], {"a": {"test": report}})
    assert (ruling.refusal is not None) == bool(refusal_of({"leak": "Known"}, findings)) == is_refused


@pytest.mark.slow
def test_the_record_gives_each_site_its_own_figures_and_prints_without_the_audits(superred, folder, tmp_path):
    file = written(folder, SHARED + '[models]\nlow = { risk = "low" }\n' + SITES)
    done = superred("review", file, "--html", tmp_path / "r.html")
    sites = dict(list(pd.read_csv(folder / "all.csv").groupby("site")))
    with opened(tmp_path / "r.html") as page:
        sheet = page.locator(".decision").first.inner_text()
        for name, rows in sites.items():
            ratio, alert = f"ratio {rows.died.sum() / rows.low.sum():.2f}", rows.low >= 0.15
            assert all(re.search(rf"{name}[^\n]*{ratio}", text) for text in (sheet, done.out))
            caught = alert[rows.died == 1].mean()
            cells = rf"{rows.died.sum()} of {len(rows):,}\s+0.15\s+{alert.mean():.0%}\n[^\t]*\t\s*{caught:.0%}"
            assert re.search(rf"(?is)low on {name}\s+failed\s+not assessed\s+{cells}", sheet)
        assert ("SHA-256" in sheet, len(re.findall(rb"/Type /Page\b", page.pdf()))) == (True, 1)
        page.get_by_role("link", name="low on south").click()
        assert [each.is_visible() for each in page.locator("article").all()] == [False, True]
        assert clipped_on_a_phone(page) == []


def test_a_shared_key_goes_to_the_models_that_take_it(tmp_path):
    uses.furnish(tmp_path, "")
    shared = 'train = "train.csv"\nfeatures = ["lactate"]\nonly = "clinical"\nthreshold'
    text = uses.REVIEW.replace("threshold", shared).replace("own_code.py:risk", "model.toml")
    review = sps.review(written(tmp_path, text))
    logged, own = (review.reports[model]["north"] for model in ("logged", "own"))
    assert (review.errors(), own.subject["train_rows"]) == ([], 400)
    assert ["overlap_unknown" in {each.id for each in report.conditions} for report in (logged, own)] == [True, False]
    # They give the same risks.
    assert [(each["difference"], each["better"]) for each in review.equal_alerts] == [(0, None)] * 2


@pytest.mark.parametrize("name", ["one.csv", "one.xlsx"])
def test_a_log_takes_the_test_rows_of_a_shared_table(folder, name):
    table = pd.read_csv(folder / "all.csv")[:600].assign(is_test=[0, 0, 1] * 200)
    shared = SHARED.replace('test = "all.csv"', f'data = "{name}"\nsplit = "Is_Test"')
    if name == "one.csv":
        table.to_csv(folder / name, index=False)
    else:
        table.to_excel(folder / name, sheet_name="cohort", index=False)
        shared += 'sheet.data = "cohort"\n'
    review = sps.review(written(folder, shared + '[models]\nours = { risk = "ours" }\n' + SITES))
    held_out = table[table.is_test == 1].site.value_counts()
    assert [each.subject["test_rows"] for each in review.audits] == [held_out.north, held_out.south]
    with pytest.raises(InputError, match="`data` needs `split`"):
        sps.review(written(folder, shared.replace('split = "Is_Test"', "") + TWO))


def test_only_the_terminal_quotes_the_cell_that_stopped_an_audit(superred, tmp_path):
    (tmp_path / "all.csv").write_text("ours,died\n0.1,0\n0.2,1\n47/11,1\n")
    names = {"json": "r.json", "html": "r.html", "junit": "r.xml"}
    outputs = [f"--{flag}={tmp_path / name}" for flag, name in names.items()]
    file = written(tmp_path, SHARED + '[models]\nours = { risk = "ours" }')
    done = superred("review", file, *outputs, "--cards", tmp_path)
    assert (done.status, "47/11" in done.err) == (2, True)
    assert not any("47/11" in (tmp_path / name).read_text(encoding="utf-8") for name in (*names.values(), "ours.xml"))


def test_a_doubt_is_not_signed_as_a_fault(superred, folder, tmp_path):
    """Without `features`, nothing says that the model was given the column with which a regression beats it."""
    table = pd.read_csv(folder / "all.csv")
    weak = table.assign(ours=table.ours.mask(table.index % 2 == 0, 0.15), marker=np.log(table.low))
    weak[["ours", "marker", "died"]].to_csv(tmp_path / "all.csv", index=False)
    file = written(tmp_path, SHARED.replace('features = "none"', "") + '[models]\nours = { risk = "ours" }')
    done = superred("review", file, "--html", tmp_path / "r.html", "--cards", tmp_path)
    record = (tmp_path / "r.html").read_text(encoding="utf-8").partition("The whole audits")[0]
    risks = ElementTree.parse(tmp_path / "ours.xml").findtext(".//{*}KnownRisksAndLimitations")
    assert all("a fault only if" in text for text in (record, risks))
    assert "`independent = true`" in done.out  # the command has no such flag
    assert record.index("Conditions on ours") < record.index("Decision on r.toml")


def test_a_shared_key_that_no_model_takes_is_not_lost_in_silence(folder):
    with pytest.warns(UserWarning, match="no model of the review takes `train`"):
        sps.review(written(folder, SHARED + 'train = "all.csv"\n[models]\nlow = { risk = "low" }'))
    with pytest.raises(InputError, match="no model here has a score"):
        sps.review(written(folder, SHARED + "fail_under = 80\n" + TWO))


def test_a_model_is_held_to_its_worst_site_and_to_the_files_own_gate(folder):
    sites = '[tests]\nyoung.where.age = [30, 31, 32, 33, 34, 35]\nall = { require = "clinical" }\n'
    review = sps.review(written(folder, SHARED + '[models]\nours = { risk = "ours" }\n' + sites))
    assert ([each.verdict for each in review.audits], review.verdict("ours"), review.answers("ours")["clinical"]) == (
        ["CONDITIONAL", "NOT RECOMMENDED"],
        "NOT RECOMMENDED",
        "failed",
    )
    [(why, _)] = review.misses("CONDITIONAL")
    assert ("CONDITIONAL is required" in why, "not passed the clinical answer" in why) == (True, True)


def test_assert_holds_takes_a_review(folder):
    review = sps.review(written(folder, f'{SHARED}{TWO}{GAP}models = ["ours", "vendor"]'))
    assert_holds(review)
    with pytest.raises(AssertionError, match=r"(?s)ours on test: it has not passed the clinical.*overlap_unknown"):
        assert_holds(review, "clinical")
    with pytest.raises(AssertionError, match="lost on test is INCONCLUSIVE"):
        assert_holds(sps.review(written(folder, SHARED + '[models]\nlost = { risk = "absent" }')))


@pytest.fixture(scope="module")
def cards(folder):
    use = '[use]\npurpose = "<b>A & B</b>\\u0000\\u001b"\ncard.model-developer."../ours" = "Us"\n'
    models = '[models]\n"../ours" = { risk = "ours" }\nOURS = { risk = "absent" }\n'
    return sps.review(written(folder, use + SHARED + models), cards=folder / "cards"), folder / "cards"


def test_a_card_says_what_was_found_or_stated_and_nothing_else(cards):
    review, folder = cards
    assert sorted(path.name for path in folder.iterdir()) == ["OURS-2.xml", "ours.xml"]
    ours, lost = (ElementTree.parse(folder / name) for name in ("ours.xml", "OURS-2.xml"))
    assert ours.findtext(".//{*}IntendedUseAndWorkflow") == r"<b>A & B</b>\x00\x1b"
    assert [card.findtext(".//{*}ModelDeveloper") for card in (ours, lost)] == ["Us", "Not stated"]
    assert "age 80 and over" in ours.findtext(".//{*}KnownBiasesOrEthicalConsiderations")
    results = {each[0].text: json.loads(each[1].text) for each in ours.iterfind(".//{*}MetricResult")}
    events = pd.read_csv(folder.parent / "all.csv").query("died == 1")
    caught = results["Events caught (sensitivity), on test"]
    assert (caught["estimate"], caught["unit"]) == (pytest.approx(100 * (events.ours >= 0.15).mean()), "%")
    assert (review.verdict("OURS"), "could not be audited" in lost.findtext(".//{*}Security")) == ("INCONCLUSIVE", True)
    assert [each.text for each in lost.iterfind(".//{*}Label")] == ["Not assessed"] * 3


def test_a_card_is_valid_against_the_coalitions_schema(cards, shared):
    text = shared("chai/schema.xsd").read_text(encoding="utf-8")
    # No card is signed, and the schema of signatures would be fetched.
    unsigned = re.sub(r'<xs:import [^>]*>|<xs:element ref="ds:Signature"[^>]*>', "", text)
    schema = pytest.importorskip("xmlschema").XMLSchema(unsigned)
    for path in cards[1].iterdir():
        schema.validate(path.read_text(encoding="utf-8"))


def test_cards_have_safe_and_distinct_names(tmp_path):
    paths = card_paths(tmp_path, ["a/b", "a:b", "A_B-2", "..", "", "NUL", "é", "e\u0301", "x" * 300])
    assert [path.stem for path in paths.values()] == [
        *("a_b", "a_b-2", "A_B-2-2", "model", "model-2", "NUL-2", "é", "é-2", "x" * 50)
    ]


def test_no_card_replaces_a_models_file(superred, folder):
    (folder / "ours.xml").write_text("<PMML/>")
    done = superred("review", written(folder, SHARED + '[models]\nours = "ours.xml"'), "--cards", folder)
    assert (done.status, "cannot write" in done.err, (folder / "ours.xml").read_text()) == (2, True, "<PMML/>")


def test_the_manuals_workflow_runs_a_command_that_is_understood():
    [workflow] = manual.blocks((manual.ROOT / "docs/guides/review.md").read_text(encoding="utf-8"), "yaml")
    [line] = re.findall(r"run: superred review (.*)", workflow)
    assert manual.parser_of("review").parse_args(line.split()).junit
