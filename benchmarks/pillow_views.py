"""Weak and strong views of random images, one at a time in Pillow, for the PyTorch baseline."""

import random
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

Snapshot = Callable[[Image.Image], Image.Image]

_SIDE, _SHIFT = 32, 4


def _affine(image: Image.Image, position: int, amount: float) -> Image.Image:
    matrix = [1.0, 0, 0, 0, 1, 0]
    matrix[position] = amount
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


# RandAugment's, each from an image and a level in [0, 1).
_OPS: list[Callable[[Image.Image, float], Image.Image]] = [
    lambda image, _: image,
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, level: ImageOps.posterize(image, 4 + int(5 * level)),
    lambda image, level: ImageOps.solarize(image, int(256 * level)),
    lambda image, level: ImageEnhance.Brightness(image).enhance(level),
    lambda image, level: ImageEnhance.Color(image).enhance(level),
    lambda image, level: ImageEnhance.Contrast(image).enhance(level),
    lambda image, level: ImageEnhance.Sharpness(image).enhance(level),
    lambda image, level: image.rotate(60 * (level - 0.5)),
    lambda image, level: _affine(image, 1, 0.6 * (level - 0.5)),
    lambda image, level: _affine(image, 3, 0.6 * (level - 0.5)),
    lambda image, level: _affine(image, 2, 0.6 * _SIDE * (level - 0.5)),
    lambda image, level: _affine(image, 5, 0.6 * _SIDE * (level - 0.5)),
]


def weak(image: Image.Image) -> Image.Image:
    """Mirrored half of the time, and shifted."""
    if random.random() < 0.5:
        image = ImageOps.mirror(image)
    padded = np.pad(np.asarray(image), [(_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0)], "reflect")
    left, top = (random.randint(0, 2 * _SHIFT) for _ in range(2))
    return Image.fromarray(padded).crop((left, top, left + _SIDE, top + _SIDE))


def strong(image: Image.Image) -> Image.Image:
    """A weak view, two ops and Cutout."""
    image = weak(image)
    for op in random.choices(_OPS, k=2):
        image = op(image, random.random())
    left, top = (random.randrange(_SIDE) - _SIDE // 4 for _ in range(2))
    image.paste("gray", (left, top, left + _SIDE // 2, top + _SIDE // 2))
    return image


class Viewed:
    """A data set whose items are (views in [-1, 1] with channels first, label)."""

    def __init__(self, views: list[Snapshot]) -> None:
        self._views = views
        self._images = np.random.default_rng(0).integers(0, 256, (5000, _SIDE, _SIDE, 3), np.uint8)

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> tuple[list[np.ndarray], int]:
        image = Image.fromarray(self._images[index])
        views = [np.asarray(view(image), np.float32) / 127.5 - 1 for view in self._views]
        return [view.transpose(2, 0, 1) for view in views], index % 10
