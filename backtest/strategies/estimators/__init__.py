"""The built-in estimators. Every module here is imported, so a new file needs no other edit."""
