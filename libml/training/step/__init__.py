"""One training step: views, the method's loss, the optimizer and the averages."""
