"""Training a run: finding its folder, its start, its steps, its loop and its evaluation."""
