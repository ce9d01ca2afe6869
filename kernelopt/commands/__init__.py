"""What the front ends offer. This is where a target, a proposer and a worker are put together."""
