"""Checks of a machine (`fewlabels doctor`) and of a method (`fewlabels check`)."""
