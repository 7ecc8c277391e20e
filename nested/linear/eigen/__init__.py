"""Eigenvalues of small, large and delayed systems."""
