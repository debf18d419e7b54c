"""Assets that an estimator must not see as they are, and how the rest stand for them."""
