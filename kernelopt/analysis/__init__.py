"""What a profile means, in the same words for people and for the agents."""
