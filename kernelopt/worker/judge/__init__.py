"""The judge: makes the inputs, holds the expected results and compares. It never runs a candidate."""
