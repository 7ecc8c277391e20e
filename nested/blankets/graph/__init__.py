"""Who reads whom, at any scale."""
