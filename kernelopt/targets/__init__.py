"""What is optimized: a snapshot of the project, a workload, and the regions that may be edited."""
