"""Tables and arrays in each format of file."""
