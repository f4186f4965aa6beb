"""CPU time and memory of the search for copied notes, as the number of notes grows tenfold.

python benchmarks/notes_size.py ../shared/data/text/abstracts.csv.gz 5000
python benchmarks/notes_size.py ../shared/data/text/abstracts.csv.gz 50000
"""

import resource
import sys
import time

import numpy as np
import pandas as pd

from superred_claims import sps
from superred_claims.sps._engine.plan import installed_checks, without_checks

SENTENCES_A_NOTE, COPIED = 9, 0.2


def tables(path, count):
    """Each note is random sentences of the abstracts. A fifth of the test notes are training notes, less a sentence."""
    rng = np.random.default_rng(0)
    sentences = pd.read_csv(path).medical_abstract.str.split(". ", regex=False).explode().to_numpy()
    train, test = (rng.choice(sentences, (size, SENTENCES_A_NOTE)).tolist() for size in (count, count // 5))
    copied = int(COPIED * len(test))
    test[:copied] = [sorted(note, key=len)[1:] for note in train[:copied]]
    return [
        pd.DataFrame({"note": list(map(". ".join, notes)), "event": rng.integers(2, size=len(notes))})
        for notes in (train, test)
    ]


def main():
    train, test = tables(sys.argv[1], int(sys.argv[2]))
    profile = without_checks(sps.STRICT, installed_checks().keys() - {"note_copies"})
    started = time.process_time()
    report = sps.audit(lambda notes: [1 / len(each) for each in notes], train, test, label="event", profile=profile)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    share = report.details["note_copies"]["share"]
    print(f"{len(train):,} training notes: {seconds:.1f} CPU s, {peak:,.0f} MiB; {share:.1%} of test notes are copies")


if __name__ == "__main__":
    main()
