"""Law 5: no patient's name or record number reaches a report, a terminal or a service."""

import re

import numpy as np
import pandas as pd
import pytest

import clinical
from server import Raw, serving

SHARED = {"--json": "out.json", "--html": "out.html", "--junit": "out.xml", "--cards": "cards"}


def applies(use):
    return bool({"train.csv", "test.csv", "log.csv"} & set(use.reads)) and "--audit" not in use.line


@pytest.fixture
def planted(folder):
    """A pattern for the names and record numbers that each table is given, under columns that no flag names."""
    numbers = []
    for seed, name in enumerate(("train.csv", "test.csv", "log.csv")):
        table = pd.read_csv(name)
        patient, stays = pd.factorize(table.stay)
        numbers += list(np.random.default_rng(seed).choice(np.arange(8_100_003, 8_900_000, 7), len(stays), False))
        table.assign(account=np.array(numbers[-len(stays) :])[patient], who="Canary " + table.stay).to_csv(
            name, index=False
        )
    return re.compile("|".join(["canary s", *map(str, numbers)]), re.IGNORECASE)


def test_no_report_holds_an_identifier(use, planted, folder, words, superred):
    before = set(folder.rglob("*"))
    outputs = [f"{flag}={SHARED[flag]}" for flag in use.writes if flag in SHARED]
    done = superred(*words(use), *outputs)
    assert done.status < 2, done.err
    written = [path for path in set(folder.rglob("*")) - before if path.suffix in (".json", ".html", ".xml", ".py")]
    texts = [done.out, done.err, *(path.read_text(encoding="utf-8") for path in written)]
    assert [found for text in texts for found in planted.findall(re.sub(r"\.\d+|,", "", text))] == []


@pytest.mark.parametrize(
    "line", ["audit {url} --test test.csv", "monitor {url} --test test.csv --log log.csv --at day"]
)
def test_no_service_is_sent_an_identifier(line, planted, superred):
    def score(request):
        return Raw(200, [0.3 + row["pulse"] / 100 for row in request["rows"]])

    with serving(score) as server:
        flags = [*line.format(url=server.url).split(), "--label=died", "--threshold=0.3", '--body={"rows":"{records}"}']
        flags += clinical.BRIEFLY if line.startswith("audit") else ["--risk=risk", "--every=10"]
        refused = superred(*flags)
        assert (refused.status, server.requests) == (2, [])
        advice = re.search(r"--drop '(.+)';", refused.err)[1]
        superred(*flags, "--drop", advice)
    assert server.requests
    assert not planted.search(re.sub(r"\.\d+", "", str(server.requests)))
