"""The audit beside that of another version, by the wall clock, on 2 cores. It needs the `bench` extra.

python benchmarks/speed.py OLD_PYTHON [SUPPORT2_CSV]   # OLD_PYTHON has superred 0.1.0 (commit 323a0ab) installed
python benchmarks/speed.py memory                      # only the memory at 580,000 rows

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
TARGETS = {"superred audit": 2.5, "XGBoost on SUPPORT2": 2.0}
MOST_MIB, LARGE_ROWS = 2048, 580_000
IMPORTS = "import veritas, xgboost"
ROUNDING = 1e-6
# Each side uses the cores as it does for a user who has set nothing.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)


def timed(command, folder):
    """Wall and CPU seconds. It runs in `folder`, so that neither side imports the checkout by accident."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    environment = ENVIRONMENT | {"PYTHONPYCACHEPREFIX": str(Path(folder, "bytecode"))}
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def the_command(python, folder):
    wall, cpu = timed([python, "-m", "superred", "audit", "--json", "out.json"], folder)
    return wall, cpu, json.loads(Path(folder, "out.json").read_text())


def support(python, folder, table):
    """The wall time is that of `sps.run`; the CPU time is the whole process's, with its imports and training."""
    _, cpu = timed([python, HERE, "audit_support", table], folder)
    wall, report = json.loads(Path(folder, "out.json").read_text())
    return wall, cpu, {"SUPPORT2": report}


def audit_support(table):
    from audit import sps, support_xgboost

    subject, started = support_xgboost(table), time.perf_counter()
    report = sps.run(subject)
    Path("out.json").write_text(json.dumps([time.perf_counter() - started, report.to_dict()]))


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
    with tempfile.TemporaryDirectory() as folder:
        for python in (old_python, sys.executable):  # so that neither side pays for compiling its imports
            timed([python, "-c", IMPORTS], folder)
            timed([python, "-m", "superred", "audit", "--variant", "baseline"], folder)
        old_wall, old_cpu, old = measure(old_python, folder, *arguments)
        wall, cpu, new = measure(sys.executable, folder, *arguments)
    ratio, worse = old_wall / wall, [f"{model}: {each}" for model in old for each in setbacks(old[model], new[model])]
    print(f"{name}: {old_wall:.1f} s ({old_cpu:.1f} CPU s) before, {wall:.1f} s ({cpu:.1f} CPU s) now")
    print(f"  {ratio:.2f} times as fast (target {TARGETS[name]}, aim 5)")
    for model in old:
        print(f"  {model}: a score of {old[model]['sps']} before, {new[model]['sps']} now")
    print(*(f"  {each}" for each in worse or ["no attack is weaker and no bound looser"]), sep="\n")
    return ratio >= TARGETS[name] and not worse


def memory():
    """The peak of the resident memory of the audit and its helpers together, read 20 times a second."""
    import psutil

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
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    old_python = os.path.abspath(old_python)
    met = [compare("superred audit", the_command, old_python)]
    if table:
        met.append(compare("XGBoost on SUPPORT2", support, old_python, os.path.abspath(table)))
    return all([*met, memory()])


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
