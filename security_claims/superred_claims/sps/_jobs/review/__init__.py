"""Several models on several tables, from a file that is the record of a decision."""
