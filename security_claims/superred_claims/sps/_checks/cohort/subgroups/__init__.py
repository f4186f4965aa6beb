"""Whether a fair average hides a group of patients who fare worse than the rest."""
