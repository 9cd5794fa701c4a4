"""MixMatch: A Holistic Approach to Semi-Supervised Learning.

David Berthelot, Nicholas Carlini, Ian Goodfellow, Nicolas Papernot, Avital Oliver and Colin Raffel,
NeurIPS 2019, arXiv:1905.02249.
"""

from __future__ import annotations

from typing import Annotated

from libml import Batch, Loss, Model, Range, Terms, Views, launch, tf
from libml.losses import cross_entropy, guess, sharpen, squared_error
from libml.mixing import interleave, mix


class MixMatch(Model):
    """Guess sharp labels from several views, then train on blends of all the images."""

    w_match: Annotated[float, "Weight of the unlabelled loss.", Range(0)] = 100.0
    beta: Annotated[float, "Shares in a blend come from Beta(beta, beta).", Range(0.01)] = 0.5
    T: Annotated[float, "Temperature that sharpens the guesses.", Range(0.01)] = 0.5

    augment = "d.d.d"
    warmup_pos = 1 / 64  # The original's 1024 kimg of 65536.
    presets = {"quick": {"warmup_pos": 0.8}}

    @property
    def views(self) -> Views:
        return Views(unlabeled=(1, 2))

    def loss(self, x: Batch, u: Batch) -> Terms:
        guesses = [guess(self.forward(view, update_stats=False)) for view in u.views]
        target = sharpen(tf.reduce_mean(guesses, axis=0), self.T)
        targets, logits = self._mixed(x, u, [target] * len(guesses), stats_from=0)
        split = self.batch
        return {
            "xe": Loss(cross_entropy(targets[:split], logits[:split])),
            "l2u": Loss(squared_error(targets[split:], logits[split:]), self.w_match * self.ramp()),
        }

    def _mixed(
        self, x: Batch, u: Batch, guesses: list[tf.Tensor], stats_from: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Targets and logits of all views, x's first, each row blended with any other."""
        views = [*x.views, *u.views]
        sizes = [view.shape[0] for view in views]
        images, targets = mix(
            tf.concat(views, axis=0),
            tf.concat([self.targets(x), *guesses], axis=0),
            self.draws.beta("shares", [sum(sizes)], self.beta),
            self.draws.permutation("partners", sum(sizes)),
        )
        batches = enumerate(interleave(tf.split(images, sizes)))
        logits = [self.forward(batch, update_stats=i == stats_from) for i, batch in batches]
        return targets, tf.concat(interleave(logits), axis=0)


if __name__ == "__main__":
    launch(MixMatch)
