"""What runs leave on the disk: their records, manifests, source, checkpoints and migrations."""
