"""What happened in a run, read from its folder alone."""
