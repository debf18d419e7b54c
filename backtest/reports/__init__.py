"""Comparisons, tables and figures. They read a saved Result, and refit nothing."""

FORMATS = ("pdf", "svg", "png")  # of figures
