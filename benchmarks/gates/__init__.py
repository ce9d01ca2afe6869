"""Measures the gates themselves: their verdicts, their time and memory, and how often gate 4 errs."""
