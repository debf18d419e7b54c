"""Strategies that combine others by their past results."""
