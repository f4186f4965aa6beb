"""The audit beside that of another version, in CPU time on one core. It needs the `bench` extra.

python benchmarks/speed.py OLD_PYTHON FOLDER [FIRST_PYTHON]   # about 20 minutes
python benchmarks/speed.py memory                             # the memory at 580,000 rows, on 2 cores

OLD_PYTHON has the release 5b706e8 installed, and FIRST_PYTHON c52ec8e. FOLDER holds the tables of verdicts.py.
The exit status is 1 if a target is missed, a component of a score rises by over 0.005, SUPPORT2's proof at the stated
tolerance is looser, or a planted fault of security is not named.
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
WIDE_COLUMNS = 3000
MOST_RISE = 0.005
ROUNDS, PUBLISHED_ROUNDS = 3, 20
PLANTED_IN, PLANTED_SEED = ("ICU 2012", "SUPPORT2"), 200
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


def published(python, folder):
    command = [python, "-m", "superred", "audit", "--variant", "calibrated", "--profile", "published"]
    return timed(command, folder), {}


def in_python(python, folder, name, *arguments):
    """The time is that of the audit, without the imports and the training before it."""
    timed([python, HERE, "one", name, *arguments], folder)
    seconds, report = json.loads(Path(folder, "out.json").read_text())
    return seconds, {name: report}


def one(name, table=None):
    from audit import cpu, sps, support_file, support_xgboost, wide_audit

    subjects = {"SUPPORT2": support_xgboost, "SUPPORT2, as a file": support_file}
    report, seconds = cpu(sps.run, subjects[name](table)) if name in subjects else wide_audit(WIDE_COLUMNS)
    Path("out.json").write_text(json.dumps([seconds, report.to_dict()]))


def holds(model, old, new):
    """Whether the new report is no kinder to the model than the old, and on SUPPORT2 proves as much."""
    rises = {name: new["components"][name] - before for name, before in old["components"].items()}
    highest = max(rises, key=rises.get)
    print(f"  {model}: a score of {old['sps']} before, {new['sps']} now; most risen: {highest}, {rises[highest]:+.4f}")
    for name in ("auroc_attacked", "auroc_certified", "rows_solved", "distance_attacked", "distance_certified"):
        print(f"    {name}: {old['evasion'][name]:.4g} before, {new['evasion'][name]:.4g} now")
    proofs = ("auroc_certified", "accuracy_certified", "rows_solved") if "SUPPORT2" in model else ()
    is_as_tight = all(new["evasion"][name] >= old["evasion"][name] - ROUNDING for name in proofs)
    return rises[highest] <= MOST_RISE and is_as_tight


def compare(name, target, measure, old_python, *arguments, rounds=1):
    """The two take turns, and each counts at the quickest of its `rounds`."""
    runs = [[measure(python, *arguments) for python in (old_python, sys.executable)] for _ in range(rounds)]
    (before, old), (now, new) = (min(side, key=lambda run: run[0]) for side in zip(*runs, strict=True))
    print(f"{name}: {before:.2f} CPU s before, {now:.2f} now: {before / now:.2f} times as fast (target {target})")
    held = [holds(model, old[model], new[model]) for model in old]
    sys.stdout.flush()
    return before / now >= target and all(held)


def faults_are_named(data):
    """Each fault of security, in one family of models on each of two tables."""
    import planted
    import verdicts
    from threadpoolctl import threadpool_limits

    tables, audits = verdicts.tables(data), []
    for turn, name in enumerate(PLANTED_IN):
        for plant, (finding, _, families) in planted.FAULTS.items():
            if finding in planted.OF_SECURITY:
                family = families[turn % len(families)]
                with threadpool_limits(1):
                    audits.append(verdicts.audit(name, tables[name], False, PLANTED_SEED, plant, family, "strong"))
    missed = [f"{each['fault']} in {each['table']}" for each in audits if not each["named"]]
    print(f"Planted faults of security: {len(audits) - len(missed)} of {len(audits)} named", *missed, sep="\n  ")
    return not missed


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


def main(old_python, data, first_python=None):
    old_python, data = os.path.abspath(old_python), Path(data).resolve()
    support = data / "support2.csv.gz"
    with tempfile.TemporaryDirectory() as folder:
        for python in (old_python, sys.executable):  # so that neither side pays for compiling its imports
            timed([python, "-c", IMPORTS], folder)
            timed([python, "-m", "superred", "audit", "--variant", "baseline"], folder)
        met = [
            compare(f"{WIDE_COLUMNS:,} columns", 5, in_python, old_python, folder, "wide"),
            *(
                compare(f"XGBoost on {name}", 2, in_python, old_python, folder, name, support, rounds=ROUNDS)
                for name in ("SUPPORT2, as a file", "SUPPORT2")
            ),
            compare("superred audit", 2, the_command, old_python, folder, rounds=ROUNDS),
        ]
        if first_python:
            first_python = os.path.abspath(first_python)
            met.append(compare("The published profile", 1, published, first_python, folder, rounds=PUBLISHED_ROUNDS))
    return faults_are_named(data) and all(met)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["one", *arguments]:
            one(*arguments)
        case ["memory"]:
            sys.exit(not memory())
        case [_, _] | [_, _, _]:
            sys.exit(not main(*sys.argv[1:]))
        case _:
            sys.exit(__doc__)
