"""The search: a proposer's step function over a journal, then the gates."""
