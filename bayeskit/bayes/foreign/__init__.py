"""Likelihoods for a model that was written in PyMC, through the same profiler."""
