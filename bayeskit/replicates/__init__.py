"""Repeating one analysis on many data sets."""
