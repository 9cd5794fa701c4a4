"""Makes the views of a step's examples."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from libml.augment.ctaugment import CTAugment
from libml.augment.own import view_sources
from libml.augment.policies import Policy
from libml.augment.views import AugmentSettings, Views
from libml.backend.draws import Draws
from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful
from libml.data.forms import Form, to_unit_range

_SAMPLE_BATCH_VALUES = 1 << 22


class Augmenter(Stateful):
    """Makes a method's views of each batch, and keeps CTAugment's rates if one needs them."""

    def __init__(self, settings: AugmentSettings, views: Views, dataset: str, form: Form) -> None:
        self._form = form
        policies = settings.policies(dataset)
        self._labeled = [policies[token] for token in views.labeled]
        self._unlabeled = [policies[token] for token in views.unlabeled]
        self._learnt = [policy for policy in self._labeled + self._unlabeled if policy.learnt]
        # For each view, the array from `Feed` that it is made from. Vectors get no augmentation.
        keys = [key for _, key in view_sources(settings, views)]
        self.inputs = keys if form.is_image else [key.partition("/")[0] for key in keys]
        self.cta = None
        if self._learnt and form.is_image:
            self.cta = CTAugment(
                settings.adepth, settings.ath, settings.adecay, settings.cta_translate
            )

    def __call__(
        self, raw: Mapping[str, tf.Tensor], draws: Draws
    ) -> tuple[tuple[tf.Tensor, ...], tuple[tf.Tensor, ...]]:
        """The views of the labelled and of the unlabelled examples. Vectors stay as they are."""
        views = tuple(raw[key] for key in self.inputs)
        views = self._augmented(views, draws) if self._form.is_image else views
        return views[: len(self._labeled)], views[len(self._labeled) :]

    def _augmented(self, sources: tuple[tf.Tensor, ...], draws: Draws) -> tuple[tf.Tensor, ...]:
        wanted, made = list(zip(self._labeled + self._unlabeled, sources, strict=True)), {}
        # All views of one policy are made as one batch, so its ops are in the graph once.
        for number, policy in enumerate(dict.fromkeys(policy for policy, _ in wanted)):
            batches = [pixels for other, pixels in wanted if other == policy]
            own = draws.scope(f"policy{number}")
            images = policy(self._form.random_crops(tf.concat(batches, axis=0), own), own, self.cta)
            made[policy] = iter(tf.split(images, [batch.shape[0] for batch in batches]))
        return tuple(next(made[policy]) for policy, _ in wanted)

    def sample(
        self, pixels: np.ndarray, pool: np.ndarray, seed: int, count: int
    ) -> Iterator[tf.Tensor]:
        """Batches of `count` flipped and shifted views in all, spread evenly over the pool."""
        rows = pool[np.arange(count) * len(pool) // count]
        size = max(_SAMPLE_BATCH_VALUES // math.prod(pixels.shape[1:]), 1)
        for start in range(0, count, size):
            batch, draws = pixels[rows[start : start + size]], Draws(seed, start, "sample/")
            if self._form.is_image:
                yield to_unit_range(self._weak(self._labeled[0], batch, draws))
            else:
                yield self._form.plain(batch)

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
        images, choices = self.cta(self._weak(self._learnt[0], x, draws), draws, probe=True)
        scores = tf.gather(tf.nn.softmax(classify(to_unit_range(images))), labels, batch_dims=1)
        self.cta.update(choices, scores)
        return {
            "monitors/cta_score": tf.reduce_mean(scores),
            "monitors/cta_levels": self.cta.share_in_use(),
        }

    def _weak(self, policy: Policy, pixels: tf.Tensor, draws: Draws) -> tf.Tensor:
        return policy.weak(self._form.random_crops(pixels, draws), draws)
