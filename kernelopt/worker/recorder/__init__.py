"""Runs inside the user's own command, and notes the calls that launch kernels.

It is copied there under another name, so its imports are relative and it needs nothing else of KernelOPT. It never
imports torch before the command does, draws no random numbers, and lets no fault of its own reach the command.
"""
