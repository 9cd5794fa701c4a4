"""Decodes only a crop of each JPEG, with `tf.data`."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from libml.backend.tensorflow import tf

_FRAMES, _EXIF, _PROFILE = (0xC0, 0xC1, 0xC2), 0xE1, 0xE2
_SHRINKING = 1, 2, 4, 8  # What the decoder can do for less work.


def plain_size(encoded: bytes) -> tuple[int, int] | None:
    """(height, width), if it is a grey or colour JPEG that no tag turns or recolours."""
    place = 2
    while encoded[:2] == b"\xff\xd8" and place + 10 < len(encoded):
        start, marker, length, bits, *size, bands = struct.unpack_from(">BBHBHHB", encoded, place)
        if start != 0xFF or marker in (_EXIF, _PROFILE):
            break
        if marker in _FRAMES:
            return (size[0], size[1]) if bits == 8 and bands in (1, 3) and all(size) else None
        place += 2 + length
    return None


def cropped(
    encoded: Sequence[bytes], boxes: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of those that are whole, and their crops. A box is top, left, height, width."""
    # Bilinear resizing skips pixels if it shrinks by more than half, so the decoder does the rest.
    choices = np.log2(boxes[:, 2:].min(axis=1) / side).clip(0, len(_SHRINKING) - 1).astype(np.int32)
    with tf.device("CPU"):
        done = _pipeline(side)(
            tf.constant(encoded), boxes.astype(np.int32) >> choices[:, None], choices
        )
    return done[0].numpy(), np.asarray(done[1])


@functools.cache
def _pipeline(side: int) -> Any:
    def one(position: tf.Tensor, row: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tf.Tensor]:
        encoded, box, choice = row
        decode = functools.partial(tf.io.decode_and_crop_jpeg, encoded, box, 3)
        crop = tf.switch_case(choice, [functools.partial(decode, ratio) for ratio in _SHRINKING])
        resized = tf.raw_ops.ResizeBilinear(
            images=crop[None], size=[side, side], half_pixel_centers=True
        )
        return position, tf.cast(resized[0] + 0.5, tf.uint8)

    def every(*columns: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.data.Dataset.from_tensor_slices(columns).enumerate()
        crops = rows.map(one).ignore_errors().batch(tf.size(columns[0], tf.int64))
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        options.threading.max_intra_op_parallelism = 1
        nothing = tf.zeros([0], tf.int64), tf.zeros([0, side, side, 3], tf.uint8)
        return (
            crops.concatenate(tf.data.Dataset.from_tensors(nothing))
            .take(1)
            .with_options(options)
            .get_single_element()
        )

    specs = ([None], tf.string), ([None, 4], tf.int32), ([None], tf.int32)
    return tf.function(every, [tf.TensorSpec(*spec) for spec in specs], autograph=False)
