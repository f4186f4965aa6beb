"""The audit beside that of another version, in CPU time on one core. It needs the `bench` extra.

python benchmarks/speed.py OLD_PYTHON [SUPPORT2_CSV]   # OLD_PYTHON has the release c52ec8e installed
python benchmarks/speed.py memory                      # the memory at 580,000 rows, on 2 cores

The exit status is 1 if a target is missed, an attack gets weaker or a bound looser. The golden tests pin the scores.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).resolve()
CORES = 2
TARGETS = {"superred audit": 1.0, "XGBoost on SUPPORT2": 1.25}
MOST_MIB, LARGE_ROWS = 2048, 580_000
IMPORTS = "import veritas, xgboost"
ROUNDING = 1e-6
# As for a user who has set nothing.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)


def timed(command, folder):
    """CPU seconds. It runs in `folder`, so that neither side imports the checkout by accident."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = ENVIRONMENT | {"PYTHONPYCACHEPREFIX": str(Path(folder, "bytecode")), "OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def the_command(python, folder):
    seconds = timed([python, "-m", "superred", "audit", "--json", "out.json"], folder)
    return seconds, json.loads(Path(folder, "out.json").read_text())


def support(python, folder, table):
    """The time is that of `sps.run`, without the imports and the training before it."""
    timed([python, HERE, "audit_support", table], folder)
    seconds, report = json.loads(Path(folder, "out.json").read_text())
    return seconds, {"SUPPORT2": report}


def audit_support(table):
    from audit import sps, support_xgboost

    subject, started = support_xgboost(table), time.process_time()
    report = sps.run(subject)
    Path("out.json").write_text(json.dumps([time.process_time() - started, report.to_dict()]))


def strengths(report):
    """By name, the figures of a report, signed so that a stronger attack or a tighter bound is higher."""
    evasion, privacy = report["evasion"], report["privacy"]
    parts = {"": evasion, **{f" at {point['multiple']:.3g}x": point for point in evasion["curve"]}}
    parts |= {f" by {attack}": figures for attack, figures in evasion["attackers"].items()}
    found = {f"membership AUC by {attack}": auc for attack, auc in privacy["auc_by_attack"].items()}
    for where, part in parts.items():
        for name, value in part.items():
            if name.endswith(("_attacked", "_certified")):
                found[name + where] = -value if name.endswith("_attacked") else value
    return found


def setbacks(old, new):
    now = strengths(new)
    for name, before in strengths(old).items():
        if now[name] < before - ROUNDING:
            yield f"{name} went from {abs(before):.6f} to {abs(now[name]):.6f}"


def compare(name, measure, old_python, *arguments):
    before, old = measure(old_python, *arguments)
    now, new = measure(sys.executable, *arguments)
    ratio, worse = before / now, [f"{model}: {each}" for model in old for each in setbacks(old[model], new[model])]
    print(f"{name}: {before:.1f} CPU s before, {now:.1f} now: {ratio:.2f} times as fast (target {TARGETS[name]})")
    for model in old:
        print(f"  {model}: a score of {old[model]['sps']} before, {new[model]['sps']} now")
    print(*(f"  {each}" for each in worse or ["no attack is weaker and no bound looser"]), sep="\n")
    return ratio >= TARGETS[name] and not worse


def memory():
    """The peak of the resident memory of the audit and its helpers together, read 20 times a second."""
    import psutil

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    command = [sys.executable, HERE.with_name("audit.py"), "one_size", str(LARGE_ROWS), "strict"]
    audit, peak, most_processes = psutil.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL), 0, 0
    while audit.poll() is None:
        with suppress(psutil.Error):
            family = [audit, *audit.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family) / 2**20)
            most_processes = max(most_processes, len(family))
        time.sleep(0.05)
    print(f"{LARGE_ROWS:,} rows: {peak:.0f} MiB at the peak, in {most_processes} processes (target: under {MOST_MIB})")
    return audit.returncode == 0 and peak < MOST_MIB


def main(old_python, table=None):
    old_python, met = os.path.abspath(old_python), []
    with tempfile.TemporaryDirectory() as folder:
        for python in (old_python, sys.executable):  # so that neither side pays for compiling its imports
            timed([python, "-c", IMPORTS], folder)
            timed([python, "-m", "superred", "audit", "--variant", "baseline"], folder)
        if table:
            met.append(compare("XGBoost on SUPPORT2", support, old_python, folder, os.path.abspath(table)))
        met.append(compare("superred audit", the_command, old_python, folder))
    return all(met)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["audit_support", table]:
            audit_support(table)
        case ["memory"]:
            sys.exit(not memory())
        case [_] | [_, _] if not sys.argv[1].startswith("-"):
            sys.exit(not main(*sys.argv[1:]))
        case _:
            sys.exit(__doc__)
