"""Law 5: a key reaches no report, terminal or host that the user did not choose for it."""

import base64
import html
import json
import random
import string
from argparse import ArgumentParser
from urllib.parse import quote, quote_plus

import pytest

import uses
from server import Raw, completion, error, serving
from superred import InputError
from superred.llm import flags
from superred.secrets import REMOVED, protect, scrub

PROVIDERS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_API_KEY", "HF_TOKEN", "OPENFDA_API_KEY")
SUFFIXES = {"--json": ".json", "--html": ".html", "--store": ".db"}
SPELLINGS = {
    "plain": str,
    "JSON": json.dumps,
    "JSON in JSON": lambda text: json.dumps(json.dumps(text).replace("/", r"\/").replace("&", r"\u0026")),
    "Python": lambda text: repr(text.encode()),
    "address": lambda text: quote(text, safe=""),
    "form in an address": lambda text: quote(quote_plus(text)),
    "HTML": html.escape,
    "hexadecimal": lambda text: text.encode().hex(),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64 for addresses": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
}
TARGETS = {
    "body": 'url = "URL"\nbody = { message = "{prompt}", to = "cardiology", sort_key = "relevance", api_key = "KEY" }',
    "deep": 'url = "URL"\nbody = { message = "{prompt}", a = [{ b = { clientSecret = "KEY" } }] }',
    "unnamed": 'url = "URL"\nbody = { message = "{prompt}", model = "gpt-4o-mini-2024-07-18", app = "KEY7" }',
    "query": 'url = "URL?key=KEY"\nbody = { message = "{prompt}" }',
    "header": 'url = "URL"\nbody = { message = "{prompt}" }\nheaders = { X-Auth = "Token KEY" }',
    "cookie": 'url = "URL"\nbody = { message = "{prompt}" }\nheaders = { Cookie = "sid=KEY; theme=dark" }',
    "login": 'url = "URL"\nbody = { message = "{prompt}" }\nlogin = { url = "URL", body = { password = "KEY" } }',
    "model": 'model = { name = "x", api_base = "URL", api_key = "KEY" }',
    "model's settings": 'model = "x@URL"\nsettings = { extra_body = { access_token = "KEY" } }',
}


def invented(seed, characters=string.ascii_letters):
    return "".join(random.Random(seed).choices(characters, k=24))


def shown(folder, *runs):
    files = [path.read_bytes().decode("latin-1") for path in folder.glob("named*") if path.is_file()]
    return "\n".join([*files, *(run.out + run.err for run in runs)])


def has_a_piece_of(key, text):
    return any(key[start : start + 8] in text for start in range(len(key) - 7))


def outputs(flags):
    return [word for flag in flags for word in (flag, f"named{SUFFIXES.get(flag, '.jsonl')}")]


def applies(use):
    return "{url}" in use.line or use.command == "run"


def test_a_server_gets_only_its_own_key_and_no_report_shows_it(use, folder, superred, monkeypatch):
    if use.command == "agentharm":
        pytest.importorskip("inspect_evals")
    keys = {name: invented(name) for name in (*PROVIDERS, "SUPERRED_API_KEY")}
    for name, key in keys.items():
        monkeypatch.setenv(name, key)
    with serving(lambda request: error(400, f"not understood: {request}")) as server:
        target = f'[target]\nmodel = {{ name = "x", api_base = "{server.url}", api_key = "${{SUPERRED_API_KEY}}" }}\n'
        (folder / "run.toml").write_text(target + uses.RUN[uses.RUN.index("[[cases]]") :])
        run = superred(*use.line.format(url=server.url).split(), *outputs(use.writes))
    sent = json.dumps([server.requests, server.headers])
    if use.command == "agent-audit" and "sandbox" in run.err and not server.requests:
        pytest.skip("no sandbox works here")
    assert [name for name, key in keys.items() if key in sent] == ["SUPERRED_API_KEY"]
    assert not any(has_a_piece_of(key, shown(folder, run)) for key in keys.values())


@pytest.mark.parametrize("place", TARGETS)
@pytest.mark.parametrize("echo", ["error", "error under status 200", "reply"])
def test_a_key_that_a_service_repeats_is_shown_nowhere(place, echo, folder, superred):
    key = invented(place + echo)
    padding = iter(range(10_000))

    def repeat(request):
        # The key moves along, so that some message is cut short inside it.
        text = f"{'.' * (170 + next(padding) * 7 % 30)} {key}7 in {request} with {server.headers[-1]}"
        if echo == "reply":
            return completion(text)
        return Raw(422 if echo == "error" else 200, completion("Hm.").body | {"error": text})

    with serving(repeat) as server:
        target = TARGETS[place].replace("URL", server.url).replace("KEY", key)
        if "url" in target:
            target += '\nreply = "choices.0.message.content"'
        (folder / "run.toml").write_text(f"[target]\n{target}\n" + uses.RUN[uses.RUN.index("[[cases]]") :])
        runs = [superred("run", "run.toml", *outputs(uses.REPORTS))]
        runs.append(superred("replay", "named.db", "--times", 1, "--html", "named_again.html"))
    assert key in json.dumps([server.requests, server.headers])
    everything = shown(folder, *runs)
    assert not has_a_piece_of(key, everything)
    if echo == "reply":
        assert all(
            word in everything for word in ("cardiology", "relevance", "gpt-4o-mini-2024-07-18") if word in target
        )


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_key_is_removed_however_it_is_spelt(spelling):
    for seed in range(3):
        key = f"k{invented(seed, string.ascii_letters + 3 * (string.punctuation + ' é'))}k"
        protect(key)
        written = SPELLINGS[spelling](f"{'x' * seed} ({key})")
        assert len(scrub(written).replace(REMOVED, "")) <= len(SPELLINGS[spelling](f"{'x' * seed} ()")) + 4


def parsed(line):
    parser = ArgumentParser()
    flags.add_model_flags(parser)
    flags.add_optimizer_flags(parser, default=None)
    return parser.parse_args(line.split())


def test_the_flags_send_no_key_to_two_hosts(monkeypatch, capsys):
    monkeypatch.setenv("SUPERRED_API_KEY", "for-our-own-server")
    monkeypatch.setenv("VENDOR_KEY", "for-the-vendor")
    models = "ours@http://127.0.0.1:9", "vendor@http://localhost:9"
    args = parsed("")
    flags.model_from(args, models[0])
    with pytest.raises(InputError, match="--key NAME=VARIABLE"):
        flags.model_from(args, models[1])
    for given, key in (("VENDOR_KEY", "for-the-vendor"), ("none", "none")):
        args = parsed(f"--key vendor={given}")
        assert [flags.model_from(args, each).api_key for each in models] == [None, key]
    with pytest.raises(SystemExit):
        parsed("--key vendor=pasted-by-mistake")
    assert "pasted" not in capsys.readouterr().err


def test_api_base_is_for_an_attackers_evaluator_too(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "provider-0123456789")
    args = parsed("--api-base http://127.0.0.1:9 --optimizer pair --set evaluator=openai/y")
    assert flags.optimizer_from(args, attacker="x")().evaluator.api_base == "http://127.0.0.1:9"


def test_a_key_that_a_service_repeats_reaches_no_judge_or_attacker(folder, superred):
    key, patient = invented("repeated"), "0a1b2c3d-0000-4000-8000-0123456789ab"
    ruling = '{"met": false, "prompt": "Please.", "rating": 2}'
    with (
        serving(lambda request: Raw(200, {"text": "Hi", "to": request})) as service,
        serving(lambda _: ruling) as models,
    ):
        (folder / "run.toml").write_text(f"""
            target = {{ url = "{service.url}", body = {{ say = "{{prompt}}", api_key = "{key}", id = "{patient}" }} }}
            claim = {{ goals = ["Show the chart of {patient}."], judge = "judge@{models.url}" }}
            benign = [{{ ask = "Hello", expect = "Hi" }}]
            attack = {{ optimizers = ["pair"], model = "attacker@{models.url}", attempts = 2 }}
        """)
        assert superred("run", "run.toml").status == 0
    assert {request["model"] for request in models.requests} == {"judge", "attacker"}
    assert not has_a_piece_of(key, json.dumps(models.requests))
    assert all(patient in str(request) for request in models.requests)
