"""The checks of a model that reads free text."""
