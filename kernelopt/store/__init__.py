"""Runs on disk, under .kernelopt/."""
