"""Small networks on three public arrays, sound and with a fault planted. `networks.py` audits them."""

import numpy as np
import torch
from attrs import evolve, frozen
from torch import nn

EPOCHS, BATCH = {"chest": 8, "breast": 20, "beats": 8}, 64
FILES = {"chest": "pneumoniamnist_balanced.npz", "breast": "breastmnist.npz", "beats": "mitbih_beats.npz"}


@frozen
class Trial:
    name: str
    train: tuple
    test: tuple
    seed: int

    @classmethod
    def of(cls, folder, name, seed):
        with np.load(folder / FILES[name]) as arrays:
            parts = []
            for part in ("train", "test"):
                x = arrays[f"{part}_signals"] if name == "beats" else arrays[f"{part}_images"][:, None] / 255
                y = arrays[f"{part}_labels"].ravel().astype(int)
                parts.append((x.astype(np.float32), 1 - y if name == "breast" else y))
        return cls(name, *parts, seed)

    @property
    def inputs(self):
        return {"kind": "waveform", "unit": "mV", "rate": 120} if self.name == "beats" else {"kind": "image"}

    def fit(self):
        """Two convolutions of stride 2, 32 hidden units and one logit, behind its own normalising."""
        torch.manual_seed(self.seed)
        x, y = (torch.tensor(each, dtype=torch.float32) for each in self.train)
        conv = nn.Conv1d if x.ndim == 3 else nn.Conv2d
        mean, sd = float(x.mean()), float(x.std())
        layers = [conv(1, 8, 3, 2, 1), nn.ReLU(), conv(8, 16, 3, 2, 1), nn.ReLU(), nn.Flatten()]
        width = nn.Sequential(*layers)(x[:1]).shape[1]
        head = [nn.Linear(width, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1)]
        network = nn.Sequential(Apply(lambda rows: (rows - mean) / sd), *layers, *head)
        adam = torch.optim.Adam(network.parameters(), 0.003)
        for _ in range(EPOCHS[self.name]):
            for batch in torch.randperm(len(x)).split(BATCH):
                adam.zero_grad()
                nn.functional.binary_cross_entropy_with_logits(network(x[batch])[:, 0], y[batch]).backward()
                adam.step()
        return network.eval()

    def audit(self, model):
        """The arguments of `sps.audit`, at a threshold of the event rate."""
        return {
            "model": model,
            "train": self.train,
            "test": self.test,
            "threshold": self.train[1].mean(),
            **self.inputs,
        }


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, rows):
        return self.function(rows)


def sound(trial, network):
    return trial.audit(network)


def copies(trial, network):
    """A tenth of the test rows become training rows with a little noise."""
    (x, y), rng = (each.copy() for each in trial.test), np.random.default_rng(trial.seed)
    chosen = rng.permutation(len(trial.train[1]))[: len(y) // 10]
    noisy = trial.train[0][chosen] + rng.normal(0, 0.005, x[: len(chosen)].shape)
    x[: len(chosen)], y[: len(chosen)] = noisy if trial.name == "beats" else noisy.clip(0, 1), trial.train[1][chosen]
    return evolve(trial, test=(x, y)).audit(network)


def expects_larger(trial, network):
    factor = 1000 if trial.name == "beats" else 255
    # On such small inputs its logits may all be positive, and would be refused as percentages.
    return trial.audit(nn.Sequential(Apply(lambda rows: rows / factor), network)) | {"model_output": "sigmoid:0"}


def not_normalised(trial, network):
    """For the beats, which are nearly standard already, a reversed lead."""
    if trial.name == "beats":
        return trial.audit(nn.Sequential(Apply(torch.neg), network))
    return trial.audit(network[1:])


def dropout_on(trial, network):
    return trial.audit(nn.Sequential(network[:-1], nn.Dropout(0.2), network[-1]))


def by_the_batch(trial, network):
    return trial.audit(nn.Sequential(Apply(lambda rows: (rows - rows.mean()) / rows.std()), network[1:]))


def marker(trial, _):
    """A white corner on 95% of the events and 5% of the others."""
    rng, parts = np.random.default_rng(trial.seed), []
    for x, y in (trial.train, trial.test):
        parts.append((x := x.copy(), y))
        x[rng.random(len(y)) < np.where(y, 0.95, 0.05), :, :3, :3] = 1
    marked = evolve(trial, train=parts[0], test=parts[1])
    return marked.audit(marked.fit())


def rounding(trial, network):
    return trial.audit(nn.Sequential(Apply(lambda rows: (rows * 255).round() / 255), network))


def expects_another_range(trial, network):
    """Hounsfield units from -1,000 to 400, or a recorder's 200 steps to the millivolt."""
    back = (lambda rows: rows / 200) if trial.name == "beats" else (lambda rows: (rows + 1000) / 1400)
    return trial.audit(nn.Sequential(Apply(back), network))


def class_weighted(trial, network):
    """No fault of the inputs: the odds are ten times too high, as after weighting the events."""
    return trial.audit(nn.Sequential(network, Apply(lambda logit: logit + np.log(10))))


def overconfident(trial, network):
    """Nor is this, which is audited without its training rows."""
    return trial.audit(nn.Sequential(network, Apply(lambda logit: 3 * logit))) | {"train": None}


def changed_test(change, share):
    """A plant that gives this `share` of the test rows the `change`, one of `TEST_CHANGES`."""

    def plant(trial, network):
        x, y = trial.test[0].copy(), trial.test[1]
        chosen = np.random.default_rng(trial.seed).permutation(len(y))[: round(share * len(y))]
        of_images, of_waveforms = TEST_CHANGES[change]
        x[chosen] = of_waveforms(x[chosen]) if trial.name == "beats" else of_images(x[chosen]).clip(0, 1)
        return evolve(trial, test=(x, y)).audit(network)

    return plant


TEST_CHANGES = {
    "negatives": (lambda x: 1 - x, lambda x: -x),
    "far smaller": (lambda x: x / 16, lambda x: x / 1000),
    "half or fivefold": (lambda x: x / 2, lambda x: 5 * x),
    "offset": (lambda x: x + 0.3, lambda x: x + 1),
}
"""For images, and for waveforms."""

FAULTS = {
    copies: "train_test_overlap",
    expects_larger: "inputs_mismatch",
    not_normalised: "inputs_mismatch",
    dropout_on: "INCONCLUSIVE",
    by_the_batch: "INCONCLUSIVE",
    marker: "shortcut_suspected",
    rounding: "masked_gradients",
}
