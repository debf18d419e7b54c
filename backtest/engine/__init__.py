"""From a panel and strategies to a Result. The engine names no estimator."""
