"""Expressions, units, links, paths and particles, and their flattening to arrays."""
