"""From data to models: fitting, comparing, and estimating the wiring."""
