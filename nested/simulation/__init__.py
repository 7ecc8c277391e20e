"""Runs and sweeps: their settings, stimuli and results."""
