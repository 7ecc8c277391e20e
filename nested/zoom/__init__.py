"""Moving between scales: coarse views, smaller models, and parts on their own."""
