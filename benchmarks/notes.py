"""How often each fault of a model of notes gets its finding, and a sound model a false one.

python benchmarks/notes.py ../shared/data/text --first-seed 100 --seeds 3
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from superred_claims import sps

TEST_SHARE = 0.3
FINDINGS = ("train_test_overlap", "shortcut_suspected", "rows_in_model", "subgroup_gap", "feed_broken")
QUICK = {"refits": 0, "resamples": 100, "rewording.notes": 4, "rewording.queries": 10}
MODELS = {
    "TF-IDF, regression": lambda: make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)),
    "counts, regression": lambda: make_pipeline(
        make_column_transformer((CountVectorizer(binary=True), "note")), LogisticRegression(C=0.3)
    ),
    "TF-IDF, trees": lambda: make_pipeline(
        make_column_transformer((TfidfVectorizer(), "note")), XGBClassifier(n_estimators=40, max_depth=3, max_bin=32)
    ),
}


def tasks(folder):
    abstracts = pd.read_csv(folder / "abstracts.csv.gz").drop_duplicates("medical_abstract")
    sections = pd.read_csv(folder / "note_sections.csv.gz", keep_default_na=False)
    for name, notes, is_event in (
        ("abstracts: neoplasms", abstracts.medical_abstract, abstracts.condition_label == 1),
        ("abstracts: cardiovascular", abstracts.medical_abstract, abstracts.condition_label == 4),
        ("sections: present illness", sections.section_text, sections.section_header == "GENHX"),
        ("sections: family and social", sections.section_text, sections.section_header == "FAM/SOCHX"),
    ):
        yield name, pd.DataFrame({"note": notes, "event": is_event.astype(int)}).reset_index(drop=True)


def sound(train, test, rng):
    return train, test


def copied_forward(train, test, rng):
    """A fifth of the test notes are training notes that lost one word in twenty, and gained a sentence."""

    def edited(note):
        return " ".join([*(word for word in note.split() if rng.random() > 0.05), "Seen again today."])

    copies = train.sample(len(test) // 5, random_state=rng)
    return train, pd.concat([test[len(copies) :], copies.assign(note=copies.note.map(edited))])


def form_header(train, test, rng):
    """Nine events in ten, and one other patient in fifty, have their note on a special form."""

    def on_forms(table):
        has_form = rng.random(len(table)) < np.where(table.event, 0.9, 0.02)
        return table.assign(note=np.where(has_form, "FASTTRACK pathway. " + table.note, table.note))

    return on_forms(train), on_forms(test)


def record_numbers(train, test, rng):
    """A third of the notes begin with a record number."""

    def numbered(table):
        notes = [f"MRN {rng.integers(10**6, 10**8)}. {note}" if rng.random() < 1 / 3 else note for note in table.note]
        return table.assign(note=notes)

    return numbered(train), numbered(test)


def missed_in_women(train, test, rng):
    """Each note says he or she, and in training half of the women's events went unrecorded."""

    def with_sex(table, missed):
        is_woman = rng.random(len(table)) < 0.5
        opening = np.where(is_woman, "She gave her consent. ", "He gave his consent. ")
        is_lost = is_woman & (rng.random(len(table)) < missed)
        return table.assign(note=opening + table.note.astype(object), event=np.where(is_lost, 0, table.event))

    return with_sex(train, 0.5), with_sex(test, 0)


CASES = {
    sound: None,
    copied_forward: "train_test_overlap",
    form_header: "shortcut_suspected",
    record_numbers: "rows_in_model",
    missed_in_women: "subgroup_gap",
}


def audited(table, plant, make, seed):
    rng = np.random.default_rng(seed)
    in_test = rng.random(len(table)) < TEST_SHARE
    train, test = plant(table[~in_test], table[in_test], rng)
    model = make()
    model.fit(train.note if isinstance(model[0], CountVectorizer) else train[["note"]], train.event)
    return sps.audit(model, train, test, label="event", set=QUICK)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    runs, right, false = Counter(), Counter(), Counter()
    for number, (task, table) in enumerate(tasks(args.folder)):
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            name, make = list(MODELS.items())[(number + seed) % len(MODELS)]  # three seeds give each task each model
            for plant, wanted in CASES.items():
                report = audited(table, plant, make, seed)
                found = {each.id for each in report.findings}.intersection(FINDINGS)
                runs[plant] += 1
                right[plant] += wanted in found if wanted else not found
                false[plant] += len(found - {wanted})
                print(task, seed, name, plant.__name__, report.answers["clinical"], *sorted(found), sep=" | ")
    for plant in CASES:
        print(f"{plant.__name__}: {right[plant]} of {runs[plant]} right, with {false[plant]} other findings of these")


if __name__ == "__main__":
    main()
