"""What a user can have done: an audit, monitoring, hardening and a review."""
