"""Calls recorded from the user's own command: making them, keeping them, and finding those of a kernel."""
