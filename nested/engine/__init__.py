"""Plan, emit, cache and run vector kernels."""
