"""What `predict` does after the network, in Keras's own layers: "no class", and a threshold."""

from typing import Any

import keras
import numpy as np
from keras import ops

from libml.embeddings.outliers import NEAREST, TWIN, OutlierDetector
from libml.inference.saved_run import SavedRun
from libml.inference.threshold import Threshold
from libml.networks.plain_keras import rebuilt

Tensor = Any
RULE = "no_class"  # The names of the detector's layers begin so.


def standalone(run: SavedRun, threshold: Threshold | None) -> keras.Model:
    """From uint8 images to probabilities, whose largest is the answer of `predict`.

    An image of no class has 1 in a further, last column. One that the threshold catches has 1 for
    that class, and any other has 0 there.
    """
    pixels, (logits, embedding) = rebuilt(run.classifier)
    chances = own = ops.sigmoid(logits) if run.tags else ops.softmax(logits)
    if threshold:
        chances = ops.softmax(logits - 1e4 * _one_hot(threshold.label, logits))
    if detector := run.checkpoint.detector:
        refused = _refused(detector, embedding)
        chances = ops.concatenate([chances * (1 - refused), refused], axis=1)
    if threshold:
        caught = 1 - _above(threshold.least, own[:, threshold.label : threshold.label + 1])
        chances = chances * (1 - caught) + caught * _one_hot(threshold.label, chances)
    return keras.Model(
        pixels, keras.layers.Identity(name="probabilities")(chances), name="fewlabels"
    )


def _refused(detector: OutlierDetector, embedding: Tensor) -> Tensor:
    """As `OutlierDetector.refuses` has it: 1 or 0, (images, 1)."""
    count, (parts, width, _) = detector.examples.shape[1], detector.whitening.shape
    both, each = np.hstack([detector.examples, detector.junk]).astype(np.float32), []
    for number in range(parts):
        part = embedding[:, number * width : (number + 1) * width]
        part = part / ops.sqrt(_sum(part * part) + 1e-24)
        part = _dense(part, f"whitening{number}", detector.whitening[number])
        halves = np.square(both[number]).sum(axis=1) / 2
        distances = (
            _dense(part, f"examples{number}", -both[number].T, halves) + _sum(part * part) / 2
        )
        each.append(distances * float(1 / detector.scales[number]))
    overall = sum(each[1:], each[0]) * (1 / parts)
    own = _smallest(overall[:, :count])
    logs = [ops.log(ops.maximum(_mean(_smallest(one[:, :count])), 1e-6)) for one in each]
    score = ops.exp(sum(logs[1:], logs[0]) * (1 / parts))
    nearest = 1 - _above(overall[:, :count], own[:, :1])
    limit = _dense(nearest, "limits", detector.limits[:, None]) / _sum(nearest)
    refused = _above(score, limit) * _above(own[:, :1], TWIN)
    if few := min(count, detector.junk.shape[1], NEAREST):
        junk = _smallest(overall[:, count:])
        copy = _above(ops.minimum(own[:, :1], TWIN), junk[:, :1])
        refused = ops.minimum(refused + copy + _above(_sum(own[:, :few]), _sum(junk[:, :few])), 1.0)
    return refused


def _dense(inputs: Tensor, name: str, kernel: np.ndarray, bias: np.ndarray | None = None) -> Tensor:
    layer = keras.layers.Dense(kernel.shape[1], use_bias=bias is not None, name=f"{RULE}_{name}")
    outputs, layer.trainable = layer(inputs), False
    layer.set_weights([kernel] if bias is None else [kernel, bias])
    return outputs


def _smallest(distances: Tensor) -> Tensor:
    return -ops.top_k(-distances, min(NEAREST, distances.shape[1]))[0]


def _above(first: Tensor, second: Tensor) -> Tensor:
    """1 where the first is the greater, and else 0. Every runtime has these ops."""
    return ops.minimum(ops.relu((first - second) * 1e30), 1.0)


def _sum(rows: Tensor) -> Tensor:
    return ops.sum(rows, axis=1, keepdims=True)


def _mean(rows: Tensor) -> Tensor:
    return ops.mean(rows, axis=1, keepdims=True)


def _one_hot(label: int, like: Tensor) -> np.ndarray:
    return np.eye(like.shape[1], dtype=np.float32)[None, label]
