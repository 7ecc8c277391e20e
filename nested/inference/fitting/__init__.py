"""Fits of a model's unknowns to data."""
