"""Who was trading when: halts, holidays and the calendar of a run."""
