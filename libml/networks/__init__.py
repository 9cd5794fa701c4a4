"""The architectures, and the classifier that runs one without side effects."""
