"""A class distribution as users type it."""

import numpy as np

from libml.errors import UserError, explained


def class_shares(text: str, classes: int) -> np.ndarray:
    """The weights in text such as `2,1,1`, scaled to sum to 1. No text gives equal shares."""
    with explained(f"The class weights {text!r} are not numbers between commas", ValueError):
        weights = np.array(text.split(",") if text else [1] * classes, float)
    if len(weights) != classes:
        raise UserError(f"{text!r} has {len(weights)} class weights, for {classes} classes.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise UserError(f"The class weights {text!r} must be finite, 0 or more, and not all 0.")
    return (weights / weights.sum()).astype(np.float32)
