"""From files to a validated panel, and its Parquet store."""
