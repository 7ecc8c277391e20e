"""Conditional independence: exactly from a model, or estimated from recordings."""
