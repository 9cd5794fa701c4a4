"""Checks arrays of images and labels as people make them, from a file or from Python."""

from collections.abc import Sequence

import numpy as np

from libml.data.images import MOST_PIXELS
from libml.data.source import check_count, label_names
from libml.data.survey import SAMPLE
from libml.data.walk import composed
from libml.data.window import FORMAT_1, IntensityWindow, extremes, found_span
from libml.utils.console import warn
from libml.utils.rows import UNLABELED

_WHITES = 1, 255, 65535


def as_images(key: str, array: np.ndarray) -> np.ndarray:
    """(images, height, width, bands), or a ValueError that names the array."""
    images = array[..., None] if array.ndim == 3 else array
    if images.ndim == 4 and images.shape[-1] not in (1, 3, 4):
        first, middle, last = images.shape[1:]
        if first < min(middle, last):
            images = np.moveaxis(images, 1, -1)
        elif last >= min(first, middle):
            raise ValueError(
                f"{key} has shape {array.shape}, in which no axis looks like channels."
            )
    if images.ndim != 4 or not images.size:
        raise ValueError(
            f"{key} has shape {array.shape}, not (images, height, width), with channels after "
            "the width or before the height if there are any."
        )
    if images.dtype.kind not in "buif":
        raise ValueError(f"{key} holds {images.dtype}, not numbers.")
    if images.shape[1] * images.shape[2] > MOST_PIXELS:
        raise ValueError(f"{key} has images of more than {MOST_PIXELS:,} pixels, the limit.")
    check_count(len(images))
    return images


def sample_of(images: Sequence[np.ndarray] | np.ndarray) -> list[np.ndarray]:
    """Some from all over."""
    count = min(len(images), SAMPLE)
    return [images[number * len(images) // count] for number in range(count)]


def window_for(
    key: str, images: Sequence[np.ndarray] | np.ndarray, run: IntensityWindow
) -> IntensityWindow:
    """For arrays of one type: the run's. But 0 to 1 and 0 to 255 may stand in for each other."""
    dtype, usual = images[0].dtype, [(0, white) for white in _WHITES]
    if dtype == np.uint8 or run.span not in (None, *usual):
        return run
    if run.decoder == FORMAT_1:
        return run.spanning((0, _first_white(key, images)))
    shown = [run.parts(image)[0] for image in sample_of(images)]
    low, high = extremes(shown)
    if dtype == np.uint16 and run.span == (0, 65535):
        return run
    for white in 1, 255:  # Floats that end a little above 1 are on neither scale.
        if (
            -0.05 * white <= low
            and high <= 1.05 * white
            and (white == 1 or high >= 16 or dtype.kind != "f")
        ):
            return run.spanning((0, white))
    if run.span and dtype != np.uint16 and low >= -0.5 * run.span[1]:
        return run
    window = run.spanning(found_span(shown))
    if window.unusual():
        warn(
            f"The run was not trained on such values, so {key} is scaled by its own range, "
            f"{window.pixel_range}."
        )
    return window


def _first_white(key: str, images: Sequence[np.ndarray] | np.ndarray) -> int:
    """The rule of format 1."""
    low, high = np.min([i.min() for i in images]), np.max([i.max() for i in images])
    if images[0].dtype == np.uint16 and high > 255:
        return 65535
    if not (low >= 0 and high <= 255) or (images[0].dtype.kind == "f" and 1 < high < 16):
        raise ValueError(f"{key} has values from {low} to {high}, not 0 to 255 or 0 to 1.")
    return 1 if high <= 1 else 255


def as_labels(key: str, array: np.ndarray, count: int) -> list[str | None]:
    """A name for each of `count` images, or None for one with no label."""
    if array.ndim == 2 and len(array) == count and array.shape[1] > 1:
        array = _from_one_hot(key, array)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{key} has shape {array.shape}, not one label for each of {count} images."
        )
    if array.dtype.kind in "SU":
        text = np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array
        return [name and composed(name) for name in label_names(text.ravel())]
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), UNLABELED, array)
    if array.dtype.kind not in "buif" or not (np.isfinite(array) & (array == array.round())).all():
        raise ValueError(f"{key} must hold whole numbers or names, with -1 for no label.")
    if array.dtype == np.uint8 and array.max() == 255 and 254 not in array:
        raise ValueError(f"{key} has the label 255, which may be -1 stored as uint8. Use int32.")
    return label_names(array.ravel().astype(np.int64))


def _from_one_hot(key: str, array: np.ndarray) -> np.ndarray:
    """A row of zeros, of -1 or of NaN is no label."""
    marks = array == 1
    if array.dtype.kind not in "buif" or not np.isin(np.nan_to_num(array), (-1, 0, 1)).all():
        raise ValueError(
            f"{key} has shape {array.shape}, and is not one-hot: 0 or 1 for each class."
        )
    if len(several := np.flatnonzero(marks.sum(axis=1) > 1)):
        raise ValueError(
            f"{key} gives image {several[0]} several labels, and an image can have one."
        )
    return np.where(marks.any(axis=1), marks.argmax(axis=1), UNLABELED)
