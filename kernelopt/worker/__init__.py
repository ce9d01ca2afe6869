"""The worker process: the only code that imports torch or triton, or runs the user's code."""
