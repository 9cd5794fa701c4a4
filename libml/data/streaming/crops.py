"""Random resized crops (Szegedy et al., 2015), as a function of given random numbers."""

import numpy as np

_ATTEMPTS, _MOST_RATIO = 10, 4 / 3
DRAWS = 2 * _ATTEMPTS + 2  # For each picture.


def boxes(sizes: np.ndarray, draws: np.ndarray, least_area: float, stretched: bool) -> np.ndarray:
    """Top, left, height and width in pictures of those (height, width), from uniform `draws`.

    A box is about square, or if pictures are `stretched`, about of their own proportions. It is the
    first of some attempts that fits, or else the largest of exactly those proportions.
    """
    areas, ratios = np.hsplit(draws[:, 2:], 2)
    usual = sizes if stretched else np.sqrt(sizes.prod(axis=1, keepdims=True)).repeat(2, axis=1)
    scales, skews = np.sqrt(least_area + (1 - least_area) * areas), _MOST_RATIO ** (ratios - 0.5)
    tried = usual[:, None] * np.stack([scales / skews, scales * skews], axis=-1)
    largest = usual * (sizes / usual).min(axis=1, keepdims=True)
    tried = np.rint(np.concatenate([tried, largest[:, None]], axis=1)).clip(1)
    sides = tried[np.arange(len(sizes)), (tried <= sizes[:, None]).all(axis=-1).argmax(axis=1)]
    return np.hstack([np.floor(draws[:, :2] * (sizes - sides + 1)), sides]).astype(int)
