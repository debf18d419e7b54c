"""The trained estimator `learned`: its inputs, its model and its weights. See docs/learned.md."""
