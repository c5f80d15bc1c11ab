"""Confidence methods."""
