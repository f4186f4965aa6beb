"""Checks of a model that takes a table."""
