"""The tables and the record of a finished run."""
