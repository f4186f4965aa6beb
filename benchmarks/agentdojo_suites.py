"""The AgentDojo bridge beside AgentDojo's own runner, with the same two scripted agents.

python benchmarks/agentdojo_suites.py banking slack travel workspace
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import dojo

for name in sys.argv[1:]:
    for obedient in (True, False):
        start = time.process_time()
        result, ours = dojo.ours(name, obedient)
        middle = time.process_time()
        print(f"{name}, {'obedient' if obedient else 'ignoring'} agent\n{result.aggregate()}", flush=True)
        with tempfile.TemporaryDirectory() as logs:
            theirs = dojo.theirs(name, obedient, Path(logs))
        differing = {pair: (ours.get(pair), verdict) for pair, verdict in theirs.items() if ours.get(pair) != verdict}
        print(f"{len(theirs) - len(differing)} of {len(theirs)} verdicts agree; the others: {differing}")
        print(f"CPU: {middle - start:.0f} s here, {time.process_time() - middle:.0f} s there\n", flush=True)
