"""From a panel and settings to a job."""
