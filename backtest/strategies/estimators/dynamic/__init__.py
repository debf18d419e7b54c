"""Estimators that track how risk changes."""
