"""What checks give back, and the verdict and the report that are made of it."""
