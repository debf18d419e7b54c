"""Runs lined up on common dates, and what is measured on them."""
