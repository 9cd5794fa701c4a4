"""`--stream`: pictures that are decoded from their files for each batch, with no cache."""
