"""Another path to `superred.tabular.goals`, for programs that import it from here."""

from superred.tabular.goals import Array, Choice, CrossBoundary, Evade, InferMembership, Labelled, Region, label_sign

__all__ = ["Array", "Choice", "CrossBoundary", "Evade", "InferMembership", "Labelled", "Region", "label_sign"]
