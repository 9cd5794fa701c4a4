"""Intervals and confidence sequences for measured accuracies."""
