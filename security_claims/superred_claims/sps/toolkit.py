"""What the built-in checks are made with, for checks of your own. docs/guides/checks.md says what each name is for."""

from superred_claims.sps._engine.check import as_metrics, records
from superred_claims.sps._paper.profiles import POSITIVE
from superred_claims.sps._sections.section import (
    CAN_BE_ATTACKED,
    GIVES_PATIENTS_AWAY,
    HELPS_PATIENTS,
    SOUND_EVIDENCE,
    SURVIVES_ERRORS,
)
from superred_claims.sps._stats.clauses import Column
from superred_claims.sps._stats.disclosure import WITHHELD, is_small, pooled, withheld
from superred_claims.sps._stats.ece import BINS, bin_of
from superred_claims.sps._stats.estimates import (
    Auroc,
    bootstrap,
    column_aurocs,
    interval,
    log_loss,
    normal_interval,
    observed_over_expected,
    sample_weights,
    share_interval,
    share_of_two_samples,
    standard_error,
    stratified,
    weighted_wilson,
)
from superred_claims.sps._stats.feed_signs import FEED_LIMITS, feed_signs, new_to_the_others, plausible
from superred_claims.sps._stats.group_shares import GroupShares
from superred_claims.sps._stats.patients import (
    design_effects,
    distinct_rows,
    of_both_tables,
    patient_count,
    patients_by_class,
    sample_of_patients,
)
from superred_claims.sps._stats.ranks import steady_risks
from superred_claims.sps._stats.score import ece_component, fgsm_component, mi_component
from superred_claims.sps._stats.search import Hit, Outcomes, distinct_hits, search
from superred_claims.sps._stats.shares import Share, ShareChange
from superred_claims.sps._stats.use import Use, net_benefit, threshold_to_catch
from superred_claims.sps._subjects.cohort import Features
from superred_claims.sps._subjects.judging import (
    BLIND,
    LABELS_ONLY,
    WITH_SCORES,
    floats,
    membership_scores,
    moved_rows,
    unusable,
)
from superred_claims.sps._subjects.table.corpus import EMPTY, Corpus, length_of, words_in
from superred_claims.sps._subjects.table.moves import AllowedMoves
from superred_claims.sps._subjects.table.pool import Pool
from superred_claims.sps._subjects.table.probing import answers, risks, screened, shifts, with_column
from superred_claims.sps._subjects.table.regression import Regression

__all__ = [
    "BINS",
    "BLIND",
    "CAN_BE_ATTACKED",
    "EMPTY",
    "FEED_LIMITS",
    "GIVES_PATIENTS_AWAY",
    "HELPS_PATIENTS",
    "LABELS_ONLY",
    "POSITIVE",
    "SOUND_EVIDENCE",
    "SURVIVES_ERRORS",
    "WITHHELD",
    "WITH_SCORES",
    "AllowedMoves",
    "Auroc",
    "Column",
    "Corpus",
    "Features",
    "GroupShares",
    "Hit",
    "Outcomes",
    "Pool",
    "Regression",
    "Share",
    "ShareChange",
    "Use",
    "answers",
    "as_metrics",
    "bin_of",
    "bootstrap",
    "column_aurocs",
    "design_effects",
    "distinct_hits",
    "distinct_rows",
    "ece_component",
    "feed_signs",
    "fgsm_component",
    "floats",
    "interval",
    "is_small",
    "length_of",
    "log_loss",
    "membership_scores",
    "mi_component",
    "moved_rows",
    "net_benefit",
    "new_to_the_others",
    "normal_interval",
    "observed_over_expected",
    "of_both_tables",
    "patient_count",
    "patients_by_class",
    "plausible",
    "pooled",
    "records",
    "risks",
    "sample_of_patients",
    "sample_weights",
    "screened",
    "search",
    "share_interval",
    "share_of_two_samples",
    "shifts",
    "standard_error",
    "steady_risks",
    "stratified",
    "threshold_to_catch",
    "unusable",
    "weighted_wilson",
    "with_column",
    "withheld",
    "words_in",
]
