"""Augmentation of whole batches, inside the compiled step."""
