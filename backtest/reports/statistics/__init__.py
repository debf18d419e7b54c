"""Tests and regressions on plain arrays."""
