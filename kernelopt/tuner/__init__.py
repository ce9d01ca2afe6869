"""The built-in proposer: launch parameters and source rewrites. It needs no key."""
