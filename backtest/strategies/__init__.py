"""From a window of the past to portfolio weights: estimators, their registry and portfolio rules."""
