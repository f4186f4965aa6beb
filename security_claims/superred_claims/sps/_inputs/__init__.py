"""What the user brings: a model with its tables, and a threat model."""
