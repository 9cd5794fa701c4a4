"""Labelling in rounds without the app: `fewlabels suggest` and its page."""
