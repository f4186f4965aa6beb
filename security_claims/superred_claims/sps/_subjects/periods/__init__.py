"""A log that is cut into periods, beside its reference."""
