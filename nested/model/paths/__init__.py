"""Paths and addresses, and the ways between them."""
