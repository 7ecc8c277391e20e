"""Readers of connectomes."""
