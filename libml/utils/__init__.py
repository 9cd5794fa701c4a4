"""What every layer builds on: TensorFlow, errors, files, settings, state and random draws."""
