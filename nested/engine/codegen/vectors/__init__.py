"""A vector type for Numba, with its functions. No other package writes LLVM instructions.

Numba's own vectoriser gives up on large loop bodies, and has no vector ``exp``.
"""
