"""Independence and leaks in models and in data, and Bayesian mechanics."""
