"""From a failed audit to a better model."""
