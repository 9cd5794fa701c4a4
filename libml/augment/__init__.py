"""Augmentation of whole batches, inside the compiled step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np

from libml.augment.ctaugment import CTAugment
from libml.augment.policies import SHIFT, TOKENS, Policy
from libml.backend import tf
from libml.batches import Views, to_unit_range
from libml.console import note
from libml.draws import Draws
from libml.errors import UserError
from libml.settings import OnlyWith, Range, Settings
from libml.state import Stateful

_NOT_FLIPPED = ("digits", "mnist", "svhn", "svhn_noextra")
_SAMPLE_BATCH_VALUES = 1 << 22
_FLIPS = OnlyWith("augment", lambda augment: set(augment.split(".")) != {"x"})
_SHIFTS = OnlyWith("augment", lambda augment: not set(augment.split(".")) <= {"x", "m"})
_LEARNS = OnlyWith("augment", lambda augment: "cta" in augment)


class AugmentSettings(Settings):
    """Augmentation"""

    augment: Annotated[
        str, f"A token for labelled images, then one per unlabelled view, joined by dots: {TOKENS}."
    ] = "d.d"
    flip: Annotated[
        bool | None,
        f"Mirror images at random. On by default, but for {', '.join(_NOT_FLIPPED)}.",
        _FLIPS,
    ] = None
    shift: Annotated[
        float, "The largest random shift, as a share of the side.", Range(0, 0.5), _SHIFTS
    ] = SHIFT
    adepth: Annotated[int, "CTAugment: ops per image.", Range(1, 8), _LEARNS] = 2
    ath: Annotated[
        float, "CTAugment: use the levels rated this share of the best.", Range(0, 1), _LEARNS
    ] = 0.8
    adecay: Annotated[
        float, "CTAugment: decay of a level's rate, per probe.", Range(0, below=1), _LEARNS
    ] = 0.99
    cta_translate: Annotated[
        bool, "CTAugment: off, as in the original, its translations do nothing.", _LEARNS
    ] = True

    def check_augment(self, views: Views) -> None:
        """Refuse an `augment` that does not give these views, before any data is fetched."""
        tokens, usual = self.augment.split("."), type(self).augment.split(".")
        for token in tokens:
            Policy.parse(token, flip=True)
        used = set(views.labeled + views.unlabeled)
        if len(tokens) <= max(used):
            raise UserError(
                f"--augment={self.augment} has {len(tokens)} tokens, and this method needs "
                f"{max(used) + 1}, such as {type(self).augment}."
            )
        for position in sorted(set(range(len(tokens))) - used):
            unused = f"token {position + 1} of --augment={self.augment}"
            # The original's command lines carry a d for views that are never used.
            if tokens[position] not in ("d", *usual[position : position + 1]):
                raise UserError(f"This run has no view for {unused}. Try {type(self).augment}.")
            note(f"This run has no view for {unused}, which has no effect.")

    def policies(self, dataset: str) -> list[Policy]:
        """The policy of each token of `augment`, for the data set of that name."""
        flip = dataset.lower() not in _NOT_FLIPPED if self.flip is None else self.flip
        return [Policy.parse(token, flip, self.shift) for token in self.augment.split(".")]


class Augmenter(Stateful):
    """Makes a method's views of each batch, and keeps CTAugment's rates if one needs them."""

    def __init__(self, settings: AugmentSettings, views: Views, dataset: str) -> None:
        policies = settings.policies(dataset)
        self._labeled = [policies[token] for token in views.labeled]
        self._unlabeled = [policies[token] for token in views.unlabeled]
        self._learnt = [policy for policy in self._labeled + self._unlabeled if policy.learnt]
        self.cta = None
        if self._learnt:
            self.cta = CTAugment(
                settings.adepth, settings.ath, settings.adecay, settings.cta_translate
            )

    def __call__(
        self, x: tf.Tensor, u: tf.Tensor, draws: Draws
    ) -> tuple[tuple[tf.Tensor, ...], tuple[tf.Tensor, ...]]:
        """The views of the labelled and of the unlabelled uint8 images."""
        wanted = [(policy, x) for policy in self._labeled] + [(p, u) for p in self._unlabeled]
        made = {}
        # All views of one policy are made as one batch, so its ops are in the graph once.
        for number, policy in enumerate(dict.fromkeys(policy for policy, _ in wanted)):
            batches = [pixels for other, pixels in wanted if other == policy]
            images = policy(tf.concat(batches, axis=0), draws.scope(f"policy{number}"), self.cta)
            made[policy] = iter(tf.split(images, [batch.shape[0] for batch in batches]))
        views = tuple(next(made[policy]) for policy, _ in wanted)
        return views[: len(self._labeled)], views[len(self._labeled) :]

    def sample(
        self, pixels: np.ndarray, pool: np.ndarray, seed: int, count: int
    ) -> Iterator[tf.Tensor]:
        """Batches of `count` flipped and shifted views in all, spread evenly over the pool."""
        rows = pool[np.arange(count) * len(pool) // count]
        size = max(_SAMPLE_BATCH_VALUES // pixels[0].size, 1)
        for start in range(0, count, size):
            batch, draws = pixels[rows[start : start + size]], Draws(seed, start, "sample/")
            yield to_unit_range(self._labeled[0].weak(batch, draws))

    def probe(
        self,
        x: tf.Tensor,
        labels: tf.Tensor,
        classify: Callable[[tf.Tensor], tf.Tensor],
        draws: Draws,
    ) -> dict[str, tf.Tensor]:
        """Rate CTAugment's levels by the true class's probability. Returns scalars to log."""
        if self.cta is None:
            return {}
        images, choices = self.cta(self._learnt[0].weak(x, draws), draws, probe=True)
        scores = tf.gather(tf.nn.softmax(classify(to_unit_range(images))), labels, batch_dims=1)
        self.cta.update(choices, scores)
        return {
            "monitors/cta_score": tf.reduce_mean(scores),
            "monitors/cta_levels": self.cta.share_in_use(),
        }
