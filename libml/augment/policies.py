"""The tokens of `--augment`, and what each does to a batch."""

from __future__ import annotations

import re
from dataclasses import dataclass

from libml.augment import geometry
from libml.augment.randaugment import random_op
from libml.backend import tf
from libml.batches import to_unit_range
from libml.draws import Draws
from libml.errors import UserError

TOKENS = "x, m, d, ra, rac, racN (N from 2 to 9) and rN_M_P (such as r2_9_50)"


@dataclass(frozen=True)
class Policy:
    """Flip and shift, then RandAugment, then Cutout."""

    flip: bool = False
    shift: bool = False
    ops: int = 0
    magnitudes: tuple[int, int] = (1, 9)
    skip_half: bool = True
    cutout_percent: int = 0  # Of the shorter side.

    @classmethod
    def parse(cls, token: str, flip: bool) -> Policy:
        """The policy that a token names. `flip` says whether the images may be mirrored."""
        if token == "x":
            return cls()
        if token == "m":
            if not flip:
                raise UserError("The token m of --augment only flips, and flips are off: --flip.")
            return cls(flip)
        if token == "d":
            return cls(flip, shift=True)
        if token == "ra":
            return cls(flip, shift=True, ops=2)
        if match := re.fullmatch(r"rac([2-9])?", token):
            highest = int(match[1] or 10) - 1
            return cls(flip, shift=True, ops=2, magnitudes=(1, highest), cutout_percent=50)
        if match := re.fullmatch(r"r([1-4])_([1-9]|1[0-5])_(0|25|50|75)", token):
            ops, magnitude, percent = map(int, match.groups())
            return cls(flip, True, ops, (magnitude, magnitude), False, percent)
        raise UserError(f"--augment has no token {token!r}. The tokens are {TOKENS}.")

    def __call__(self, pixels: tf.Tensor, draws: Draws) -> tf.Tensor:
        """One view of uint8 images, as float32 in [-1, 1]."""
        images = tf.cast(pixels, tf.float32)
        count, height, width, _ = images.shape
        if self.flip or self.shift:
            # An eighth of the side is the original's 4 pixels of 32, and 12 of 96.
            rows, columns = (height // 8, width // 8) if self.shift else (0, 0)
            down = draws.integers("down", [count], -rows, rows)
            right = draws.integers("right", [count], -columns, columns)
            flip = draws.uniform("flip", [count]) < (0.5 if self.flip else 0.0)
            images = geometry.shift(images, down, right, flip)
        for number in range(self.ops):
            images = random_op(images, draws.scope(f"op{number}"), self.magnitudes, self.skip_half)
        if self.cutout_percent:
            row = draws.integers("cutout_row", [count], 0, height - 1)
            column = draws.integers("cutout_column", [count], 0, width - 1)
            side = min(height, width) * self.cutout_percent // 100
            images = geometry.cutout(images, row, column, side)
        return to_unit_range(images)
