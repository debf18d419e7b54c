"""What a finished study prints and saves."""
