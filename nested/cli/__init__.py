"""The ``nested`` command: argument parsing and printing."""
