"""Equations as trees: parsing, operations, derivatives and printing."""
