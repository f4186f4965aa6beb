"""The built-in checks. Each is offered in `superred_claims.plugin`, as any other package offers its own."""
