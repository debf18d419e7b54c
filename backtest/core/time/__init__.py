"""Days, months, spans and calendars."""
