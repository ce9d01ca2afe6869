"""Puts a plan and its regions into a compiled model. Each export holds these files as one, so they need only torch."""
