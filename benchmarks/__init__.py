"""Measurements of accuracy, speed and memory. README.md here leads to commands and figures."""
