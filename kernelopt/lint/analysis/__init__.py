"""The one analysis that the rules share. It reports nothing itself."""
