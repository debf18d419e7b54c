"""Rules that give weights, and no covariance."""
