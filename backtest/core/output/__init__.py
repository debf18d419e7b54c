"""Files and folders that we write."""
