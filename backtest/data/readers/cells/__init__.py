"""A file's cells: its header, its body, and the dates and numbers in them."""
