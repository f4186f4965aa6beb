"""A log of a model's risks, without the model."""
