"""How roles look: the paper's colours, and a shape for readers who cannot tell those apart."""

COLOURS = {"internal": "#7b3fb0", "active": "#1f6fd0", "sensory": "#1f8a45", "external": "#d9730d"}
MARKERS = {"internal": "o", "active": "^", "sensory": "s", "external": "D"}
FORBIDDEN_COLOUR = "#cf222e"
