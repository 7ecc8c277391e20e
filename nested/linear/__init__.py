"""Fixed points, Jacobians, spectra and covariances."""
