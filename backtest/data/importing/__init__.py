"""From what readers observed to a store's contents."""
