"""Finds kernels, launches and entry points in text, and makes minimal edits. Runs nothing."""
