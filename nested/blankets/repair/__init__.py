"""How far wiring breaks a blanket, and the least change that mends it."""
