"""Names that the command line needs before any heavy library is loaded."""

WDBC_VARIANTS = ("baseline", "calibrated", "hardened")
MIMIC_VARIANTS = ("mimic_baseline", "mimic_calibrated", "mimic_hardened")
MIMIC_LABEL = "hospital_expire_flag"
