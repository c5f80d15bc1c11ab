"""Finished results as plain data."""
