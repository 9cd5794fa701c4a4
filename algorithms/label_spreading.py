"""Learning with Local and Global Consistency.

Dengyong Zhou, Olivier Bousquet, Thomas Navin Lal, Jason Weston and Bernhard Schölkopf, NIPS 2003.
The graph and the training on its guesses follow Iscen et al., CVPR 2019, arXiv:1904.04717.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

import numpy as np

from libml import Batch, Guesses, Loss, Model, Pool, Range, Terms, Views, launch, note, tf
from libml.losses import cross_entropy, harden

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FOLDS = 4
_SHARPNESS = 10  # How much more a layer group counts for guessing held-out labels better.


class LabelSpreading(Model):
    """Spread the labels from image to similar image, and train on the result.

    Example:
        >>> model = LabelSpreading(dataset="digits.1@40-0", preset="quick")
    """

    neighbors: Annotated[int, "Links from each image to its nearest.", Range(1, 200)] = 10
    alpha: Annotated[float, "Share of a label that moves on at a link.", Range(0.01, 0.999)] = 0.95

    views = Views(unlabeled=("weak",))
    presets = {"frozen": {"train_kimg": 0}}

    def create_state(self) -> None:
        self.guesses = self.class_table()

    def guess_pool(self, pool: Pool) -> np.ndarray:
        if self.class_sizes == "equal":
            guesses, shares = self.guess_equal_classes(pool)
        else:  # The same spreading, under a regression that learns the classes' sizes.
            fit = pool.guess(self.neighbors, self.alpha)
            guesses, shares = fit.probabilities, dict(fit.shares)
        if len(shares) > 1:
            listed = ", ".join(f"{group} {share:.0%}" for group, share in shares.items())
            note(f"The network's layers count by how well they predict your labels: {listed}.")
        self.guesses.scatter_nd_update(pool.index[:, None], guesses.astype(np.float32))
        return guesses

    def guess_tags(self, pool: Pool) -> np.ndarray:
        return pool.guess_tags()

    def guess_equal_classes(self, pool: Pool) -> tuple[np.ndarray, dict[str, float]]:
        """The mean of a spreading on each layer group's graph, and each one's share in it."""
        graphs = pool.graphs(self.neighbors)
        scores = np.array([self.held_out_score(graph, pool.labels) for graph in graphs.values()])
        shares = tf.nn.softmax(_SHARPNESS * scores).numpy()
        guesses = np.tensordot(shares, [self.spread(g, pool.labels) for g in graphs.values()], 1)
        guesses[pool.strays(self.neighbors)] = 1 / self.sizes.classes  # So they teach nothing.
        guesses[pool.labels >= 0] = tf.one_hot(pool.labels[pool.labels >= 0], self.sizes.classes)
        return guesses, dict(zip(graphs, shares, strict=True))

    def spread(self, graph: csr_array, labels: np.ndarray) -> np.ndarray:
        """Each image's class probabilities. All classes end with the same mass."""
        sources = (labels[:, None] == np.arange(self.sizes.classes)).astype(np.float32)
        scores = Pool.spread(graph, sources, self.alpha, math.ceil(math.log(0.01, self.alpha)))
        scores = scores / scores.sum(axis=0).clip(1e-12) + 1e-20  # Uniform where none arrives.
        return scores / scores.sum(axis=1, keepdims=True)

    def held_out_score(self, graph: csr_array, labels: np.ndarray) -> float:
        """The mean log-probability that a label gets from those in the other folds."""
        members = [np.flatnonzero(labels == label) for label in range(self.sizes.classes)]
        members, found = [rows for rows in members if len(rows) > 1], list[float]()
        for fold in range(min(_FOLDS, max(map(len, members), default=0))):
            held, rest = np.concatenate([rows[fold::_FOLDS] for rows in members]), labels.copy()
            rest[held] = -1
            found.extend(self.spread(graph, rest)[held, labels[held]])
        return np.log(np.add(found or 1, 0.01)).mean()

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled, unlabeled = self.forward([x.weak, u.weak], update_stats=True)
        guesses, weights = self.assess_guesses(tf.gather(self.guesses, u.index), u)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "xeu": Loss(weights * cross_entropy(harden(guesses), unlabeled), self.ramp()),
            "guesses": Guesses(guesses, weights),
        }

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        return 1 + tf.reduce_sum(tf.math.xlogy(guesses, guesses), 1) / math.log(self.sizes.classes)


if __name__ == "__main__":
    launch(LabelSpreading)
