"""Firing, and the delivery of spikes."""
