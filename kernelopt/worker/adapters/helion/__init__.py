"""Helion's private interfaces. Nothing imports Helion before the user's code does."""
