"""Decide the role of every column of a table."""
