"""Checks arrays of images and labels as people make them, from a file or from Python."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from libml.data.images import MOST_PIXELS
from libml.data.pictures import composed
from libml.data.source import check_count, label_names


def as_images(key: str, array: np.ndarray) -> np.ndarray:
    """(images, height, width, channels), or a ValueError that names the array."""
    images = array[..., None] if array.ndim == 3 else array
    if images.ndim != 4 or images.shape[-1] not in (1, 3, 4) or not images.size:
        raise ValueError(
            f"{key} has shape {array.shape}, not (images, height, width) or "
            "(images, height, width, channels) with 1, 3 or 4 channels."
        )
    if images.dtype.kind not in "buif":
        raise ValueError(f"{key} holds {images.dtype}, not numbers.")
    if images.shape[1] * images.shape[2] > MOST_PIXELS:
        raise ValueError(f"{key} has images of more than {MOST_PIXELS:,} pixels, the limit.")
    check_count(len(images))
    return images


def as_bytes(parts: Mapping[str, np.ndarray]) -> Iterator[np.ndarray]:
    """Each image as uint8. The scale is checked at once, and the images are made one by one."""
    whites = {key: _white(key, part) for key, part in parts.items()}
    if len(set(whites.values())) > 1:
        scales = " and ".join(f"{key} from 0 to {white}" for key, white in whites.items())
        raise ValueError(f"the pixels are on different scales: {scales}.")
    return (
        _scaled(image, whites[key]) for key, part in parts.items() for image in np.asarray(part)
    )


def each_as_bytes(key: str, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Single images of any sizes as uint8. Those of one type are on one scale."""
    images = [as_images(key, array[None])[0] for array in arrays]
    ends = collections.defaultdict[np.dtype, list[float]](list)
    for image in images:
        ends[image.dtype] += [image.min(), image.max()]
    whites = {dtype: _white(key, np.array(values, dtype)) for dtype, values in ends.items()}
    return [_scaled(image, whites[image.dtype]) for image in images]


def _scaled(image: np.ndarray, white: int) -> np.ndarray:
    if image.dtype == np.uint8:
        return image
    return np.rint(image * np.float32(255 / white)).astype(np.uint8)


def _white(key: str, images: np.ndarray) -> int:
    if images.dtype == np.uint8:
        return 255
    low, high, kind = images.min(), images.max(), images.dtype.kind
    if kind == "u" and images.itemsize == 2 and high > 255:
        return 65535
    # Floats that end a little above 1 are on neither scale, and would come out black.
    if not (low >= 0 and high <= 255) or (kind == "f" and 1 < high < 16):
        raise ValueError(f"{key} has values from {low} to {high}, not 0 to 255 or 0 to 1.")
    return 1 if high <= 1 else 255


def as_labels(key: str, array: np.ndarray, count: int) -> list[str | None]:
    """A name for each of `count` images, or None for one with no label."""
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{key} has shape {array.shape}, not one label for each of {count} images."
        )
    if array.dtype.kind in "SU":
        text = np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array
        return [name and composed(name) for name in label_names(text.ravel())]
    if array.dtype.kind not in "buif" or not (np.isfinite(array) & (array == array.round())).all():
        raise ValueError(f"{key} must hold whole numbers or names, with -1 for no label.")
    if array.dtype == np.uint8 and array.max() == 255 and 254 not in array:
        raise ValueError(f"{key} has the label 255, which may be -1 stored as uint8. Use int32.")
    return label_names(array.ravel().astype(np.int64))
