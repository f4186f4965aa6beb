"""Backdoors: rules that force a low risk."""
