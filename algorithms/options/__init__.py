"""The ablations and options of some methods, kept apart so that their files read straight."""
