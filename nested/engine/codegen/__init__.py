"""From a plan to machine code: the printer of step functions, the compiler and its cache."""
