"""What a check is, the plan of its tasks, and the way from their results to a report."""
