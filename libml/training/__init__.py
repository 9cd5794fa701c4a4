"""A whole run: the trainer, its loop, evaluation, checkpoints and the run folder."""
