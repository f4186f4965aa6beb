"""The model's skill, and the faults of the tables that would flatter any model."""
