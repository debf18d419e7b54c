"""A study's grid: its cells, their ranks, and one table and figure of them."""
