"""How groups fire, and the edges along which their spikes go."""
