"""The tokens of `--augment`, and what each does to a batch."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from libml.augment import geometry, ops
from libml.augment.autoaugment import auto_augment
from libml.augment.ctaugment import CTAugment
from libml.augment.randaugment import random_op
from libml.backend.draws import Draws
from libml.backend.tensorflow import tf
from libml.config.imports import is_import_path
from libml.data.forms import to_unit_range
from libml.utils.errors import UserError

TOKENS = (
    "x, m, d, dc, dj, aa, aac, cta, ctac, ra, rac, racN (N from 2 to 9), "
    "rN_M_P (such as r2_9_50) and module:function"
)
_BUILT_IN = r"[xm]|d[cj]?|ctac?|aac?|ra|rac[0-9]?|r[0-9]+_[0-9]+_[0-9]+"
SHIFT = 0.125  # The original's 4 pixels of 32, and 12 of 96.
_JITTER = 0.3


def tokens_of(augment: str) -> list[str]:
    """Dots part them, except inside the name of a user's package, as in d.d.package.module:name."""
    return re.findall(rf"((?:{_BUILT_IN})(?=\.)|[\w.]+:\w+(?=\.)|[^.]*)\.", f"{augment}.")


@dataclass(frozen=True)
class Policy:
    """Flip, shift, turn and zoom; then colour jitter or a strong augmentation; then Cutout."""

    flip: bool = False
    shift: float = 0.0  # The most, as a share of the side.
    ops: int = 0
    magnitudes: tuple[int, int] = (1, 9)
    skip_half: bool = True
    cutout_percent: int = 0  # Of the shorter side.
    learnt: bool = False
    table: str = ""  # AutoAugment's.
    jitter: bool = False
    turn: bool = False
    zoom: float = 0.0  # The most that is cropped off, as a share of the side.
    function: str = ""  # A user's, which `Feed` applies in place of all that.

    @classmethod
    def parse(
        cls,
        token: str,
        flip: bool,
        shift: float = SHIFT,
        turn: bool = False,
        zoom: float = 0.0,
        dataset: str = "",
    ) -> Policy:
        """The policy that a token names. `flip` says whether the images may be mirrored."""
        weak = cls(flip, shift, turn=turn, zoom=zoom)
        auto = replace(weak, table="svhn" if dataset.lower().startswith("svhn") else "cifar10")
        fixed = {
            "x": cls(),
            "m": cls(flip),
            "d": weak,
            "dc": replace(weak, cutout_percent=50),
            "dj": replace(weak, jitter=True, zoom=min(3 * zoom, 0.75)),
            "aa": auto,
            "aac": replace(auto, cutout_percent=50),
            "cta": replace(weak, learnt=True),
            "ctac": replace(weak, learnt=True, cutout_percent=50),
            "ra": replace(weak, ops=2),
        }
        if token == "m" and not flip:
            raise UserError("The token m of --augment only flips, and flips are off: --flip.")
        if is_import_path(token):
            return cls(function=token)
        if token in fixed:
            return fixed[token]
        if match := re.fullmatch(r"rac([2-9])?", token):
            return replace(weak, ops=2, magnitudes=(1, int(match[1] or 10) - 1), cutout_percent=50)
        if match := re.fullmatch(r"r([1-4])_([1-9]|1[0-5])_(0|25|50|75)", token):
            count, magnitude, percent = map(int, match.groups())
            always = replace(weak, ops=count, magnitudes=(magnitude, magnitude), skip_half=False)
            return replace(always, cutout_percent=percent)
        raise UserError(f"--augment has no token {token!r}. The tokens are {TOKENS}.")

    def __call__(self, pixels: tf.Tensor, draws: Draws, cta: CTAugment | None = None) -> tf.Tensor:
        """One view of uint8 images, as float32 in [-1, 1]. A `learnt` policy needs `cta`."""
        images = self.weak(pixels, draws)
        for op in (ops.brightness, ops.contrast, ops.color) * self.jitter:
            spread = 2 * draws.uniform(op.__name__, images.shape[:1]) - 1
            images = op(images, 1 + _JITTER * spread)
        for number in range(self.ops):
            images = random_op(images, draws.scope(f"op{number}"), self.magnitudes, self.skip_half)
        if self.table:
            images = auto_augment(images, draws.scope("auto"), self.table)
        if self.learnt:
            assert cta is not None
            images, _ = cta(images, draws)
        if self.cutout_percent:
            side = min(images.shape[1:3]) * self.cutout_percent // 100
            images = geometry.cutout(images, draws.scope("cutout"), side)
        return to_unit_range(images)

    def weak(self, pixels: tf.Tensor, draws: Draws) -> tf.Tensor:
        """Only what moves the whole picture, as float32 from 0 to 255."""
        images = tf.cast(pixels, tf.float32)
        count, height, width, _ = images.shape
        if self.zoom:
            cut, top, left = tf.unstack(draws.uniform("zoom", [3, count]))
            images = geometry.zoom(images, 1 - self.zoom * cut, top, left)
        if self.turn:
            half, quarter = tf.unstack(draws.uniform("turn", [2, count]) < 0.5)
            images = geometry.turn(images, half, quarter)
        if not (self.flip or self.shift):
            return images
        rows, columns = int(height * self.shift), int(width * self.shift)
        down = draws.integers("down", [count], -rows, rows)
        right = draws.integers("right", [count], -columns, columns)
        flip = draws.uniform("flip", [count]) < (0.5 if self.flip else 0.0)
        return geometry.shift(images, down, right, flip)
