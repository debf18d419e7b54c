"""The one execution layer behind `run`, `study` and `simulate`."""
