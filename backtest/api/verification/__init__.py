"""`verify`: compute a saved run again, and say what differs."""
