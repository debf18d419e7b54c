"""Inner loops that need torch or numba. Estimators import them only when called."""
