"""Test images or waveforms that are near copies of training ones."""

from __future__ import annotations

import numpy as np
from attrs import frozen
from sklearn.neighbors import NearestNeighbors

from superred import Task
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Network, Picture, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import SOUND_EVIDENCE, patient_count

_NEIGHBOURS = 10
_FEWEST_COPIES = 3
_MOST_SHOWN = 4
_IDENTICAL = 1e-3


@frozen(eq=False)
class _Nearness:
    """For each test row (n,), the distance to its nearest training row over that to its tenth."""

    ratio: Array
    patient_overlap: float | None
    noun: str
    png: bytes | None


@frozen(kw_only=True)
class Copies:
    name = "copies"
    title = "Copies across the split"
    question = SOUND_EVIDENCE
    requires = ("arrays", "train")
    findings = ("train_test_overlap",)

    ratio: float = setting(0.4, "higher")

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.copies", self._measure, setup.network)]

    def section(self, evidence: Evidence) -> Section:
        [near], limit = evidence.read(_Nearness), evidence.profile.limits.overlap
        copied = np.flatnonzero(near.ratio < self.ratio)
        share = len(copied) / len(near.ratio)
        summary = f"{len(copied):,} of the {len(near.ratio):,} test {near.noun} are near copies of training ones."
        is_many = share > limit and patient_count(evidence.test.patients[copied]) >= _FEWEST_COPIES
        faults = [summary] if is_many else []
        if (near.patient_overlap or 0) > limit:
            faults.append(
                f"{near.patient_overlap:.1%} of the test rows belong to patients who are in the training rows."
            )
        advice = "The model may do worse on new patients. Remove the copies, split by patient, and retrain."
        shared = "no --patient column" if near.patient_overlap is None else near.patient_overlap
        return Section(
            " ".join(faults) or summary,
            findings=[Finding("train_test_overlap", "severe", " ".join([*faults, advice]), rules_out=True)]
            if faults
            else [],
            figures=[
                Figure("Near copies", len(copied), ",d"),
                Figure("Test rows of patients who are in the training rows", shared, ".1%"),
            ],
            pictures=[Picture("The closest pairs: the test row, and its training row.", near.png)] if near.png else [],
            notes=["Mirrored or shifted copies, and rows with ten or more copies, are missed."],
            details={"copies": {"count": len(copied), "share": share, "test_rows": (copied + 1).tolist()}},
        )

    def _measure(self, network: Network) -> _Nearness:
        train, test, png = network.train, network.test, None
        assert train is not None
        known, asked = _centred(train.thumbnails), _centred(test.thumbnails)
        distances, nearest = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(train))).fit(known).kneighbors(asked)
        ratio = np.where(distances[:, 0] < _IDENTICAL, 0, distances[:, 0] / np.maximum(distances[:, -1], _IDENTICAL))
        ratio[~asked.any(axis=1)] = 1  # a blank is a copy of nothing
        closest = np.argsort(ratio, kind="stable")[: min(_MOST_SHOWN, (ratio < self.ratio).sum())]
        if network.show_images and len(closest):
            png = network.domain.picture(np.stack([test.take(closest), train.take(nearest[closest, 0])], axis=1))
        shared = float(np.isin(network.patients[1], network.patients[0]).mean()) if network.patients else None
        return _Nearness(ratio, shared, network.domain.noun, png)


def _centred(thumbnails: Array) -> Array:
    """And of unit length, so that brightness and contrast do not count."""
    centred = thumbnails - thumbnails.mean(axis=1, keepdims=True)
    centred[np.ptp(thumbnails, axis=1) == 0] = 0
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.asarray(centred / np.where(lengths > 0, lengths, 1))
