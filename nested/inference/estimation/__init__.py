"""Wiring from recordings whose equations are not known."""
