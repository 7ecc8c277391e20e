"""Error control: the errors of a trial, what follows from them, and inputs within a step."""
