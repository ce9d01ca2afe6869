"""The tuner alone against the tuner with agents, through batch files."""
