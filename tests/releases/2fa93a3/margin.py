from typing import Annotated

from fewlabels import FixMatch, Loss, Range, tf


def gap(logits):
    top = tf.math.top_k(tf.nn.softmax(logits), 2).values
    return top[:, 0] - top[:, 1]


class Margin(FixMatch):
    weight: Annotated[float, "Weight of the gap.", Range(0)] = 0.1

    def loss(self, x, u):
        margin = Loss(1 - gap(self.forward(u.weak, update_stats=False)), self.weight)
        return super().loss(x, u) | {"margin": margin}
