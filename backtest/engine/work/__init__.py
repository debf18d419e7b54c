"""Cut a job into tasks, run them, and save their results."""
