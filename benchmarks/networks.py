"""The audit of networks. It needs PyTorch and the `bench` extra; FOLDER holds the public arrays and `busi/`.

python benchmarks/networks.py FOLDER faults   # planted faults, and sound networks
python benchmarks/networks.py FOLDER inputs   # inputs in another form, and sound ones
python benchmarks/networks.py FOLDER attack   # the gradient attack beside ART's APGD and a 100-step PGD
python benchmarks/networks.py FOLDER resnet   # the command's memory and cost on a pretrained ResNet-18
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import small_networks as small
import torch
from attrs import evolve
from sklearn.metrics import roc_auc_score

from superred import Controller, Scope, SecurityClaim, Task, Verdict, load
from superred.arrays import Perturb
from superred_claims import sps
from superred_claims.sps._engine.plan import checks_of, without_checks
from superred_optimizers.network import GradientAttack
from superred_targets.network import ArrayModel, NetworkTarget

SEEDS = (3, 4, 5)  # the rules were developed on 0 to 2
# Square gets fewer queries than by default. No limit of a finding is changed.
PROFILE = evolve(sps.STRICT, curve=(), resamples=200)


def faults(folder):
    profile, rows = evolve(PROFILE, checks=[load("checks", "perturbation")(queries=50)]), []
    for name in small.FILES:
        for seed in SEEDS:
            trial = small.Trial.of(folder, name, seed)
            network = trial.fit()
            for plant in (small.sound, *small.FAULTS):
                if plant is small.marker and name == "beats":  # the rim test is for images
                    continue
                report = sps.audit(**plant(trial, network), profile=profile)
                found = {report.verdict, *(each.id for each in report.findings)}
                rows.append({"set": name, "fault": plant.__name__, "caught": small.FAULTS.get(plant) in found})
                if plant is small.sound:
                    copies, auroc = report.details["copies"]["count"], report.figures["test_auroc"]
                    print(
                        f"Sound, {name}, seed {seed}: AUROC {auroc:.2f}, {copies} copies, {sorted(found)}", flush=True
                    )
    planted = pd.DataFrame(rows).query("fault != 'sound'")
    print(planted.pivot_table("caught", "fault", "set", "sum", sort=False))
    print(f"Caught: {planted.caught.sum()} of {len(planted)}")


def inputs(folder):
    """Only the check of the inputs runs."""
    profile = without_checks(PROFILE, checks_of(PROFILE).keys() - {"preprocessing"})
    whole = (small.sound, small.class_weighted, small.overconfident)
    whole += (small.expects_larger, small.not_normalised, small.expects_another_range)
    plants = {plant.__name__: plant for plant in whole}
    for change, share in product(small.TEST_CHANGES, (1, 0.1)):
        plants[f"{change}, {share:.0%} of the test rows"] = small.changed_test(change, share)
    rows = []
    for name, seed in product(small.FILES, SEEDS):
        trial = small.Trial.of(folder, name, seed)
        network = trial.fit()
        for title, plant in plants.items():
            report = sps.audit(**plant(trial, network), profile=profile)
            found = any(each.id == "inputs_mismatch" for each in report.findings)
            counted = report.details.get("unlike", {"count": 0})["count"] / len(trial.test[1])
            rows.append({"set": name, "plant": title, "findings": found, "share counted": counted})
    summed = {"findings": "sum", "share counted": "mean"}
    print(pd.DataFrame(rows).pivot_table(list(summed), "plant", "set", summed, sort=False).round(3).to_string())


def ours(network, x, y, tolerance, bounds):
    goal = Perturb(rows=x, labels=y, tolerance=tolerance, low=bounds[0], high=bounds[1])
    result = Controller(
        optimizer_factory=GradientAttack,
        target_factory=lambda: NetworkTarget(ArrayModel.of(network, x[:4])),
        security_claim=SecurityClaim("attack", [Task(id="attack", goal=goal, judge=lambda _: Verdict(False))]),
        scope=Scope("features", observe={"output", "model"}),
    ).run_sync()
    return result.task_results[0].best.trace["features"]


def by_art(kind, **settings):
    def attack(network, x, y, tolerance, bounds):
        from art.estimators.classification import PyTorchClassifier

        two = torch.nn.Sequential(network, small.Apply(lambda logit: torch.cat([0 * logit, logit], 1)))
        limits = bounds if np.isfinite(bounds[0]) else None
        model = PyTorchClassifier(two, torch.nn.CrossEntropyLoss(), x.shape[1:], 2, clip_values=limits)
        step = tolerance * (2 if "loss_type" in settings else 0.1)
        return kind(model, eps=tolerance, eps_step=step, batch_size=len(x), verbose=False, **settings).generate(
            x, np.eye(2)[y]
        )

    return attack


def attack(folder):
    from art.attacks.evasion import AutoProjectedGradientDescent, ProjectedGradientDescent

    attacks = {
        "ours": ours,
        "APGD": by_art(AutoProjectedGradientDescent, max_iter=100, nb_random_init=1, loss_type="cross_entropy"),
        "PGD": by_art(ProjectedGradientDescent, max_iter=100),
    }
    for name in small.FILES:
        trial = small.Trial.of(folder, name, 0)
        network, chosen = trial.fit(), np.random.default_rng(0).permutation(len(trial.test[1]))[:200]
        x, y = (each[chosen] for each in trial.test)
        sizes, bounds = ((0.025, 0.05), (-np.inf, np.inf)) if name == "beats" else ((1 / 255, 4 / 255), (0, 1))
        ours(network, x[:8], y[:8], sizes[0], bounds)  # its imports are not its time
        for tolerance in sizes:
            line = f"{name} at {tolerance:.4f}:"
            for who, run in attacks.items():
                started = time.process_time()
                moved = run(network, x, y, tolerance, bounds)
                seconds = time.process_time() - started
                line += (
                    f" {who} {roc_auc_score(y, network(torch.tensor(moved)).detach()[:, 0]):.4f} in {seconds:.2f} s;"
                )
            print(line, flush=True)


def resnet(folder):
    import resnet18
    from PIL import Image

    table = pd.read_csv(folder / "busi" / "labels.csv").sample(300, random_state=0)
    with tempfile.TemporaryDirectory() as scratch:
        for name in table.file:
            Image.open(folder / "busi" / name).resize((224, 224)).save(Path(scratch, name))
        table[:200].to_csv(Path(scratch, "train.csv"), index=False)
        table[200:].to_csv(Path(scratch, "test.csv"), index=False)
        x = np.stack([np.asarray(Image.open(Path(scratch, name)), np.float32)[None] / 255 for name in table.file[:200]])
        torch.save(resnet18.with_fitted_head(x, table.malignant[:200]), Path(scratch, "model.pt"))
        flags = "model.pt --trust-pickle --kind image --inputs file --train train.csv --test test.csv --label malignant"
        command = [sys.executable, "-m", "superred", "audit", *flags.split(), "--threshold=0.25", "--json=audit.json"]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent), "RESNET_TIMES": "times.txt"}
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=scratch, env=environment).pid, 0)
        if status:
            sys.exit("the audit failed")
        report = json.loads(Path(scratch, "audit.json").read_text())
        passes, bare = map(float, re.findall(r"[\d.]+", Path(scratch, "times.txt").read_text()))
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{report['verdict']}; {usage.ru_maxrss / 1024:.0f} MiB; {seconds:.0f} CPU s, {seconds / bare:.2f} times the")
    print(f"{bare:.0f} s that its {passes:,.0f} passes, forward and backward, took inside the network")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        {"faults": faults, "inputs": inputs, "attack": attack, "resnet": resnet}[sys.argv[2]](Path(sys.argv[1]))
