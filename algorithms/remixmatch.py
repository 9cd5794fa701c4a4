"""ReMixMatch: Semi-Supervised Learning with Distribution Alignment and Augmentation Anchoring.

David Berthelot, Nicholas Carlini, Ekin D. Cubuk, Alex Kurakin, Kihyuk Sohn, Han Zhang and
Colin Raffel, ICLR 2020, arXiv:1911.09785.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.options.class_prior import class_shares
from algorithms.options.remixmatch import ReMixMatchOptions
from libml import Batch, Guesses, Loss, OnlyWith, Range, Terms, Views, launch, tf
from libml.losses import align, cross_entropy, normalize, sharpen, squared_error, track
from libml.mixing import mix_pool

_DM, _TRACKED = OnlyWith("use_dm"), OnlyWith("p_unlabeled", ("",))


class ReMixMatch(ReMixMatchOptions):
    """MixMatch with strong views, and a weak view's guess aligned to the class distribution.

    Example:
        >>> model = ReMixMatch(dataset="digits.1@40-0", preset="quick")
    """

    w_match: Annotated[float, "Weight of the loss on unlabelled blends.", Range(0)] = 1.5
    beta: Annotated[float, "Shares in a blend come from Beta(beta, beta).", Range(0.01)] = 0.75
    T: Annotated[float, "Temperature that sharpens the guesses.", Range(0.01)] = 0.5
    K: Annotated[int, "Strong views of each unlabelled image.", Range(1, 32)] = 1
    use_dm: Annotated[bool, "Align the guesses to the class distribution."] = True
    p_unlabeled: Annotated[str, "That distribution, as 2,1,1. Default: the labels'.", _DM] = ""
    ema_p: Annotated[float, "Decay of the labels' mean.", Range(0, below=1), _DM, _TRACKED] = 0.999
    use_xe: Annotated[bool, "Cross-entropy on unlabelled blends, not squared error."] = True
    w_kl: Annotated[float, "Weight of the loss on one unblended strong view.", Range(0)] = 0.5

    augment, warmup_pos = "cta.d.cta", 1 / 64

    @property
    def views(self) -> Views:
        return Views(unlabeled=("weak", *["strong"] * self.K))

    def create_state(self) -> None:
        classes = self.sizes.classes
        shares = class_shares("p_unlabeled", self.p_unlabeled, classes)
        self.p_data = tf.Variable(shares, trainable=False)
        self.recent = tf.Variable(tf.fill([128, classes], 1 / classes), trainable=False)
        if self._turns():
            self.rotation = tf.keras.layers.Dense(4, kernel_initializer="glorot_normal")
            self.rotation.build((None, self.sizes.embedding))

    def loss(self, x: Batch, u: Batch) -> Terms:
        raw, unmixed = self.raw_guesses(u)
        strong = unmixed[1] if len(unmixed) > 1 else None
        if self.w_kl and strong is None:
            strong = self.forward(u.strong, update_stats=False)
        aligned = self._aligned(x, raw)
        if self.redux == "swap":
            assessed = [self.assess_guesses(own, u) for own in aligned]
        else:  # All views share one guess.
            assessed = [self.assess_guesses(aligned[0], u)] * len(aligned)
        guesses = [sharpen(refined, self.T) for refined, _ in assessed]
        weights = [weight for _, weight in assessed]
        blended = slice(0 if self.blend_weak else 1, None)
        views, targets = [*x.views, *u.views[blended]], [self.targets(x), *guesses[blended]]
        views, mixed = mix_pool(views, targets, self.draws, self.beta)
        logits, split, ramp = self.blended_logits(views), self.batch, self.ramp()
        name, match = ("xeu", cross_entropy) if self.use_xe else ("l2u", squared_error)
        unlabeled = tf.concat(weights[blended], axis=0) * match(mixed[split:], logits[split:])
        terms: Terms = {
            "xe": Loss(self.labeled_loss(mixed[:split], logits[:split])),
            name: Loss(unlabeled, self.w_match * ramp),
            "guesses": Guesses(guesses[0], weights[0]),
        }
        if self.w_kl:
            kl = weights[0] * cross_entropy(guesses[0], strong)
            terms["kl"] = Loss(kl, self.w_kl * ramp)
        if self.w_rot:
            terms["rot"] = Loss(self._rotation_loss(u.strong), self.w_rot)
        return terms

    def _aligned(self, x: Batch, raw: list[tf.Tensor]) -> list[tf.Tensor]:
        if not self.use_dm:
            return raw
        p_model = normalize(tf.reduce_mean(self.recent, axis=0))
        wanted = self.p_data * (1.0 if self.p_unlabeled else self.sizes.class_weights)
        aligned = [align(guesses, wanted, p_model) for guesses in raw]
        self.recent.assign(tf.concat([self.recent[1:], [tf.reduce_mean(raw, axis=(0, 1))]], axis=0))
        if not self.p_unlabeled:
            track(self.p_data, tf.reduce_mean(self.targets(x), axis=0), self.ema_p)
        return aligned


if __name__ == "__main__":
    launch(ReMixMatch)
