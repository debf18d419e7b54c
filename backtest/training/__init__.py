"""Training of the `learned` estimator on a store."""
