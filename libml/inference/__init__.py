"""A trained run in use: prediction, evaluation and export."""
