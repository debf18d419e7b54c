"""The trained estimator `learned`: its inputs, its model, its training and its weights. See docs/learned.md."""
