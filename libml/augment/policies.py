"""The tokens of `--augment`, and what each does to a batch."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from libml.augment import geometry
from libml.augment.ctaugment import CTAugment
from libml.augment.randaugment import random_op
from libml.core.backend import tf
from libml.core.draws import Draws
from libml.core.errors import UserError
from libml.data.forms import to_unit_range

TOKENS = "x, m, d, dc, cta, ctac, ra, rac, racN (N from 2 to 9) and rN_M_P (such as r2_9_50)"
SHIFT = 0.125  # The original's 4 pixels of 32, and 12 of 96.


@dataclass(frozen=True)
class Policy:
    """Flip and shift, then RandAugment or CTAugment, then Cutout."""

    flip: bool = False
    shift: float = 0.0  # The most, as a share of the side.
    ops: int = 0
    magnitudes: tuple[int, int] = (1, 9)
    skip_half: bool = True
    cutout_percent: int = 0  # Of the shorter side.
    learnt: bool = False

    @classmethod
    def parse(cls, token: str, flip: bool, shift: float = SHIFT) -> Policy:
        """The policy that a token names. `flip` says whether the images may be mirrored."""
        weak = cls(flip, shift)
        fixed = {
            "x": cls(),
            "m": cls(flip),
            "d": weak,
            "dc": replace(weak, cutout_percent=50),
            "cta": replace(weak, learnt=True),
            "ctac": replace(weak, learnt=True, cutout_percent=50),
            "ra": replace(weak, ops=2),
        }
        if token == "m" and not flip:
            raise UserError("The token m of --augment only flips, and flips are off: --flip.")
        if token in fixed:
            return fixed[token]
        if match := re.fullmatch(r"rac([2-9])?", token):
            return replace(weak, ops=2, magnitudes=(1, int(match[1] or 10) - 1), cutout_percent=50)
        if match := re.fullmatch(r"r([1-4])_([1-9]|1[0-5])_(0|25|50|75)", token):
            ops, magnitude, percent = map(int, match.groups())
            return cls(flip, shift, ops, (magnitude, magnitude), False, percent)
        if token in ("aa", "aac"):
            raise UserError(
                f"The token {token} of --augment is AutoAugment, which fewlabels does not have. "
                "Use RandAugment: ra, or rac with Cutout."
            )
        raise UserError(f"--augment has no token {token!r}. The tokens are {TOKENS}.")

    def __call__(self, pixels: tf.Tensor, draws: Draws, cta: CTAugment | None = None) -> tf.Tensor:
        """One view of uint8 images, as float32 in [-1, 1]. A `learnt` policy needs `cta`."""
        images = self.weak(pixels, draws)
        for number in range(self.ops):
            images = random_op(images, draws.scope(f"op{number}"), self.magnitudes, self.skip_half)
        if self.learnt:
            assert cta is not None
            images, _ = cta(images, draws)
        if self.cutout_percent:
            side = min(images.shape[1:3]) * self.cutout_percent // 100
            images = geometry.cutout(images, draws.scope("cutout"), side)
        return to_unit_range(images)

    def weak(self, pixels: tf.Tensor, draws: Draws) -> tf.Tensor:
        """Only the flip and the shift, as float32 from 0 to 255."""
        images = tf.cast(pixels, tf.float32)
        if not (self.flip or self.shift):
            return images
        count, height, width, _ = images.shape
        rows, columns = int(height * self.shift), int(width * self.shift)
        down = draws.integers("down", [count], -rows, rows)
        right = draws.integers("right", [count], -columns, columns)
        flip = draws.uniform("flip", [count]) < (0.5 if self.flip else 0.0)
        return geometry.shift(images, down, right, flip)
