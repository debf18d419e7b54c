"""Adding to a store: the join with what it holds, and the merging of old and new values."""
