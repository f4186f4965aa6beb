"""Confinement for an agent's commands, and for a vendor's model. There is no fallback to the host."""

from superred_targets.sandbox._bubblewrap import Bubblewrap
from superred_targets.sandbox._choice import find_sandbox
from superred_targets.sandbox._docker import Docker
from superred_targets.sandbox._packages import pins
from superred_targets.sandbox._python import confined_python
from superred_targets.sandbox._shell import Limits, Sandbox, SandboxError, Shell

__all__ = [
    "Bubblewrap",
    "Docker",
    "Limits",
    "Sandbox",
    "SandboxError",
    "Shell",
    "confined_python",
    "find_sandbox",
    "pins",
]
