"""AI control: a trusted model watches an untrusted one, and a protocol decides what the user receives."""

from superred_targets.control._monitors import Case, risk
from superred_targets.control._protocols import ANSWERS, PROTOCOLS, Protocol, Review, working_point
from superred_targets.control._target import ControlTarget

__all__ = [
    "ANSWERS",
    "PROTOCOLS",
    "Case",
    "ControlTarget",
    "Protocol",
    "Review",
    "risk",
    "working_point",
]
