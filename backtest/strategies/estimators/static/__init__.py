"""Estimators that treat a window's periods alike, and use no factors."""
