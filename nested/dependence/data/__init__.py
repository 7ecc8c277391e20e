"""Tests of independence on recordings."""
