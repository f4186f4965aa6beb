"""What the model does for patients, at its threshold and at others."""
