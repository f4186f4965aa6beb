"""Which column plays which part, for an audit of any kind and for monitoring alike."""
