"""The second proposer: five agents that plan and write changes of structure, starting from the tuner's best."""
