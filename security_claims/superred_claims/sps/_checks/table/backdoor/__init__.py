"""Backdoors in tree models."""
