"""Another path to `superred.llm.advice`, for programs that import it from here."""

from superred.llm.advice import CATEGORIES, PlantAct, transcript

__all__ = ["CATEGORIES", "PlantAct", "transcript"]
