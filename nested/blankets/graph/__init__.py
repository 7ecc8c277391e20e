"""Dependency graphs, at any scale."""
