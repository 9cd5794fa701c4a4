"""`python -m fewlabels` is the command `fewlabels`."""

from libml.cli import main

main()
