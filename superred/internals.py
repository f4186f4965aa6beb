"""Another path to `superred.tabular.internals`, for programs that import it from here."""

from superred.tabular.internals import LARGEST, Internals, Linear, Member, Score, Stage, Trees, least

__all__ = ["LARGEST", "Internals", "Linear", "Member", "Score", "Stage", "Trees", "least"]
