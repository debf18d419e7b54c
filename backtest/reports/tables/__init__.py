"""Tables, their notes and their formats."""
