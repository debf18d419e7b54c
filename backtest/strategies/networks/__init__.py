"""The paper's networks, and their trainer."""
