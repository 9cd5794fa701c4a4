"""MixMatch: A Holistic Approach to Semi-Supervised Learning.

David Berthelot, Nicholas Carlini, Ian Goodfellow, Nicolas Papernot, Avital Oliver and Colin Raffel,
NeurIPS 2019, arXiv:1905.02249.
"""

from typing import Annotated

from libml import Batch, Guesses, Loss, Model, Range, Terms, Views, launch, tf
from libml.losses import guess, sharpen, squared_error
from libml.mixing import interleave, mix_pool


class MixMatch(Model):
    """Guess sharp labels from several views, then train on blends of all the images.

    Example:
        >>> model = MixMatch(dataset="digits.1@40-0", preset="quick")
    """

    w_match: Annotated[float, "Weight of the unlabelled loss.", Range(0)] = 100.0
    beta: Annotated[float, "Shares in a blend come from Beta(beta, beta).", Range(0.01)] = 0.5
    T: Annotated[float, "Temperature that sharpens the guesses.", Range(0.01)] = 0.5

    augment = "d.d.d"
    warmup_pos = 1 / 64  # The original's 1024 kimg of 65536.
    views = Views(unlabeled=("weak", "strong"))
    presets = {"quick": {"warmup_pos": 0.8}}

    def loss(self, x: Batch, u: Batch) -> Terms:
        guesses = [guess(self.forward(view, update_stats=False)) for view in u.views]
        mean, weights = self.assess_guesses(tf.reduce_mean(guesses, axis=0), u)
        target = sharpen(mean, self.T)
        views, targets = [*x.views, *u.views], [self.targets(x), target, target]
        views, mixed = mix_pool(views, targets, self.draws, self.beta)
        passes = [self.forward(v, update_stats=i == 0) for i, v in enumerate(interleave(views))]
        logits, split = tf.concat(interleave(passes), axis=0), self.batch
        match = tf.concat([weights] * 2, 0) * squared_error(mixed[split:], logits[split:])
        return {
            "xe": Loss(self.labeled_loss(mixed[:split], logits[:split])),
            "l2u": Loss(match, self.w_match * self.ramp()),
            "guesses": Guesses(target, weights),
        }


if __name__ == "__main__":
    launch(MixMatch)
