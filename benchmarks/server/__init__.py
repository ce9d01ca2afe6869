"""Measures the language server through a real client: how fast it answers, and its hints on save."""
