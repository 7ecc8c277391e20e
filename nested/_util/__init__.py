"""Errors, arrays, files and hashing, which know nothing of models."""
