"""From the text of `--dataset` to examples, their split, and the batches of each step."""
