"""Many runs of one model: side by side in lanes, on threads, or on a cluster."""
