"""Changes to a model, each of which returns a new one."""
