"""Labels that come from tables and sorted folders, and restoring lost ones."""
