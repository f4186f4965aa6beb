"""A model with its training and test tables."""
