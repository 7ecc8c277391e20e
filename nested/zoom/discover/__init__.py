"""Particles and levels in a flat model."""
