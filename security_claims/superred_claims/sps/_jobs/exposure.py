"""How exposed each training record is to membership inference."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from superred import Controller, InputError, SecurityClaim, Task
from superred_claims.sps._checks.table.privacy import membership
from superred_claims.sps._engine.check import Setup
from superred_claims.sps._engine.profile import STRICT, StrictProfile
from superred_claims.sps._subjects.table.pool import Pool
from superred_claims.sps._subjects.table.subject import Subject
from superred_targets.classifier import reachable


@reachable()
def exposure(subject: Subject, profile: StrictProfile = STRICT) -> pd.DataFrame:
    """Measure how easily each training record is picked out as one.

    Args:
        subject: From `prepare`, with training rows.
        profile: The strict profile, or one with your own settings.

    Returns:
        A row for each training record, in your order and under your index. `exposure` is the share of test rows that
        look less like a member than the record does: about 0.5 on average if nothing leaks, and 1 for a record that is
        picked out with no false alarm. `attack` is LiRA, or the loss threshold if the model cannot be refitted.
    """
    members = len(subject.train)
    if reason := subject.lacking.get("train"):
        raise InputError(f"exposure could not be measured: {reason}")
    pool = Pool(subject, np.arange(members), np.arange(len(subject.test)), profile.seed)
    attack = "loss" if Setup(subject, profile).no_refit else "lira"
    task = Task(id=attack, goal=pool.goal(pool.rest(0)), judge=partial(membership.judge, pool.member, pool.patients))
    [result] = (
        Controller(
            optimizer_factory=membership.attackers(profile)[attack],
            target_factory=subject.target,
            security_claim=SecurityClaim("exposure", [task]),
            scope=membership.WITH_RECIPE,
            seed=profile.seed,
        )
        .run_sync()
        .task_results
    )
    if result.gap or result.best is None:
        raise InputError(f"exposure could not be measured: {result.gap}")
    scores = result.best.verdict.metrics["scores"][np.argsort(pool.order)]
    outsiders = np.sort(scores[members:])
    below = sum(np.searchsorted(outsiders, scores[:members], side) for side in ("left", "right")) / 2
    return pd.DataFrame({"exposure": below / len(outsiders), "attack": attack}, index=subject.train_index)
