"""A class distribution as users type it."""

import numpy as np

from libml import UserError


def class_shares(flag: str, text: str, classes: int) -> np.ndarray:
    """A flag's weights, such as `2,1,1`, scaled to sum to 1. No text gives equal shares."""
    try:
        weights = np.array(text.split(",") if text else [1] * classes, float)
    except ValueError as error:
        raise UserError(f"--{flag}={text} is not numbers between commas.") from error
    if len(weights) != classes:
        raise UserError(f"--{flag}={text} has {len(weights)} class weights, for {classes} classes.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise UserError(f"The weights in --{flag}={text} must be finite, 0 or more, and not all 0.")
    return (weights / weights.sum()).astype(np.float32)
