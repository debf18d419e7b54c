"""Figures, from their numbers to their look."""
