"""The jitted routines that every model shares, and the records that they read."""
