"""Evasion, the distance to the boundary and the robustness curve: three readings of one set of attacks."""
