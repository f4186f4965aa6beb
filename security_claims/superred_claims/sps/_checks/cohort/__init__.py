"""Checks that need only risks and outcomes, and so serve every kind of subject."""
