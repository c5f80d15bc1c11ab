"""Distributions, one module each. A module that defines `FAMILY` is also a family for formulas."""
