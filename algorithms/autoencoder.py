"""Extracting and Composing Robust Features with Denoising Autoencoders.

Pascal Vincent, Hugo Larochelle, Yoshua Bengio and Pierre-Antoine Manzagol, ICML 2008. This is the
pre-training of `pseudo_label --pretrain`. Its accuracy is that of a linear classifier on the hidden
units, which the labels do not otherwise reach.
"""

from typing import Annotated

from libml import Batch, Loss, Model, Range, Terms, UserError, Views, launch, tf


class Autoencoder(Model):
    """Restore an image from a copy with pixels blacked out, through tied weights.

    Example:
        >>> model = Autoencoder(dataset="digits.1@40-0", preset="quick")
    """

    corruption: Annotated[float, "Share of the input to black out.", Range(0, below=1)] = 0.5

    arch = "mlp"
    dropout = 0.5
    flip = False
    shift = 0.0
    optimizer = "adam"
    lr = 0.001
    wd = 0.0
    views = Views(unlabeled=("weak",))
    omitted = ("warmup_start", "warmup_pos", "warmup_kimg", "warmup_shape")
    imbalance = "no"
    presets = {
        "quick": {"optimizer": "adam", "lr": 0.003, "wd": 0, "uratio": 8},
        "fast": {"wd": 0},
        "finetune": {"arch": "mlp"},  # There are no pretrained weights for its one network.
        "scratch": {"arch": "mlp", "optimizer": "adam", "rotation": 0},
        "lee2013": {"optimizer": "adam", "lr": 0.001, "lr_schedule": "cosine", "epochs": 100}
        | {"input_dropout": 0},
    }

    def check(self) -> None:
        if self.arch != "mlp":
            raise UserError(f"The auto-encoder needs --arch=mlp, not --arch={self.arch}.")

    def create_state(self) -> None:
        self.decoder_bias = tf.Variable(tf.zeros(self.sizes.image))

    def loss(self, x: Batch, u: Batch) -> Terms:
        weights, clean = self.classifier.weights, u.weak
        kept = self.draws.uniform("pixels", clean.shape) >= self.corruption
        hidden = self.embed(tf.where(kept, clean, -1.0))
        kept = self.draws.uniform("hidden", hidden.shape) >= self.dropout
        hidden = tf.where(kept, hidden / (1 - self.dropout), 0.0)
        decoded = tf.matmul(hidden, weights["hidden/kernel"], transpose_b=True)
        logits = tf.reshape(decoded, clean.shape) + self.decoder_bias
        errors = tf.nn.sigmoid_cross_entropy_with_logits((clean + 1) / 2, logits)

        features = tf.stop_gradient(self.embed(x.weak))
        labeled = features @ weights["dense/kernel"] + weights["dense/bias"]
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "reconstruction": Loss(tf.reduce_sum(errors, axis=(1, 2, 3))),
        }


if __name__ == "__main__":
    launch(Autoencoder)
