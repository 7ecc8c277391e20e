"""Samples, from the kernel to labelled arrays."""
