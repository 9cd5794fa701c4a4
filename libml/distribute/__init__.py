"""Runs a step on several devices and machines."""
