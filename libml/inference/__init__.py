"""A trained run in use: prediction, export and the report."""
