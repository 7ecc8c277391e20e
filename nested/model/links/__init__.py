"""Links as they are written, and as edges between addresses."""
