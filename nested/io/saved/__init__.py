"""The library's own files."""
