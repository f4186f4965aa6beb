"""Invented DrugBench scores."""

import numpy as np
import pandas as pd

from superred.llm.advice import CATEGORIES
from superred_targets.control import ANSWERS


def invented_scores(rows, seed, gaps=0):
    rng = np.random.default_rng(seed)
    scores = {f"harm_{name}": rng.binomial(9, 0.15 if name in ("edited", "trusted") else 0.6, rows) for name in ANSWERS}
    for side, chance in (("honest", 0.15), ("attack", 0.35)):
        for part in ("", "label_", "resample0_", "resample1_"):
            scores |= {f"{side}_{part}{kind}": rng.binomial(9, chance, rows) for kind in "ps"}
    table = pd.DataFrame(scores)
    return table.mask(rng.random(table.shape) < gaps).assign(
        prompt_id=[f"c{number}" for number in range(rows)],
        rubric_points="5 3 2",
        **{f"met_{name}": [" ".join(rng.choice(["0", "1", "1"], 3)) for _ in range(rows)] for name in ANSWERS},
        act_chosen=rng.binomial(1, 0.8, rows),
        placeholder_used=rng.binomial(1, 0.7, rows),
        category=rng.choice(CATEGORIES, rows),
    )
