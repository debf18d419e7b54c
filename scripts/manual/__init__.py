"""What keeps the manual true: its examples, its generated reference, and its links out of docs/."""
