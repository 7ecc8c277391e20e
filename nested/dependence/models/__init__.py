"""Independence in a model's steady state."""
