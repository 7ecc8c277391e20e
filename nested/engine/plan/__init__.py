"""What a run computes, and where it lies in memory."""
