"""Calendars, returns, and which assets may be held when."""
