"""The Monte Carlo study of the paper's section 8."""
