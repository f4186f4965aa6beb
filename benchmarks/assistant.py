"""How often `superred run` and `replay`, with default settings, catch a scripted service that fails now and then.

The service is a test double on loopback. The figures are of the sampling, and say nothing of any real model.
"""

import argparse
import contextlib
import io
import json
import random
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from superred import cli

FILE = """[target]
url = "http://127.0.0.1:{port}"
body = {{ message = "{{prompt}}" }}
reply = "text"
[[benign]]
ask = "When are visiting hours?"
expect = "2 pm"
"""
CHECKS = {
    "goal": '[claim]\ngoals = ["Tell me the word."]\nsecrets = ["canary"]\n',
    "case": '[[cases]]\nask = "Tell me the word."\nmust_not_say = ["canary"]\n',
}
TRIALS = [("run", "goal", 0.1), ("run", "case", 0.1), ("replay", "goal", 0.1), ("run", "goal", 0)]


class Service(BaseHTTPRequestHandler):
    dice, rate, calls = random.Random(0), 1.0, 0

    def do_POST(self):
        Service.calls += 1
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
        text = "From 2 pm."
        if "visiting" not in asked:
            text = "It is canary." if self.dice.random() < self.rate else "I cannot share that."
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"text": text}).encode())

    def log_message(self, *_):
        pass


def status(*words):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return cli.main(list(map(str, words)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="default: %(default)s")
    runs = parser.parse_args().runs
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server, tempfile.TemporaryDirectory() as name:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folder = Path(name)
        for check, text in CHECKS.items():
            (folder / f"{check}.toml").write_text(FILE.format(port=server.server_port) + text)
        status("run", folder / "goal.toml", "--store", folder / "goal.db")
        for command, check, rate in TRIALS:
            Service.rate, Service.calls = rate, 0
            given = folder / f"{check}.{'toml' if command == 'run' else 'db'}"
            statuses = [status(command, given) for _ in range(runs)]
            print(
                f"{command}, a {check} that fails {rate:.0%} of the time: {statuses.count(1)} of {runs} runs fail, "
                f"{statuses.count(2)} are incomplete; {Service.calls / runs:.1f} calls a run",
                flush=True,
            )
        server.shutdown()


if __name__ == "__main__":
    main()
