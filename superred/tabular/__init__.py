"""What the targets, attackers and claims of a table share: the `goals` of attacks, and a model's `internals`."""
