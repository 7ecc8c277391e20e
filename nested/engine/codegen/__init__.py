"""From a plan's expressions to machine code, through LLVM."""
