"""What every layer builds on: errors, files, locks and the console."""
