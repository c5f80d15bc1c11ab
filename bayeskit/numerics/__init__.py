"""Numerical methods as plain functions of arrays."""
