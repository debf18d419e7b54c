"""What a store holds, in memory and on disk."""
