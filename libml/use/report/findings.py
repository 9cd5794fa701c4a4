"""What a run's network makes of its data."""

import math
from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.manifold import TSNE

from libml.augment.augmenter import Augmenter
from libml.augment.views import AugmentSettings, Views
from libml.core.backend import tf
from libml.core.console import counted
from libml.core.draws import Draws
from libml.core.state import variables_in
from libml.data.dataset import Dataset, Part, spread_out
from libml.data.loading import DataSettings
from libml.run.features import as_features
from libml.use.predictor import Predictor, softmax
from libml.use.report import figures
from libml.use.report.runs import StoredRun

_FOR_ENTROPY, _FOR_TSNE, _LEAST_FOR_TSNE = 2000, 1500, 10
_VIEWED, _MISTAKES, _MOST_NAMED = 10, 16, 30


def findings(run: StoredRun, data: Dataset) -> dict[str, Any]:
    """For the page. The held-out images are the test set, or else the validation set."""
    predictor, parts = Predictor(run.folder), data.parts()
    held_out = next((name for name in ("test", "validation") if name in parts), "")
    others = np.setdiff1d(data.unlabeled, data.labeled)
    logits = logits_by_part(predictor, data, held_out)
    found = {
        "held_out": held_out,
        "entropy": {name: (mean_entropy(values), len(values)) for name, values in logits.items()},
        "views": _views(
            predictor, data, spread_out(others if len(others) else data.labeled, _VIEWED)
        ),
    }
    return found | (_judged(data, held_out, parts[held_out], logits[held_out]) if held_out else {})


def logits_by_part(predictor: Predictor, data: Dataset, held_out: str) -> dict[str, np.ndarray]:
    """Of some labelled images, some unlabelled ones, and all of the part `held_out`."""
    network, classifier = predictor._settings.network, predictor._classifier
    if network.frozen:
        data = as_features(data, network, DataSettings.of(predictor._saved.settings).cache_dir)
    parts, others = data.parts(), np.setdiff1d(data.unlabeled, data.labeled)
    samples = {
        name: parts["labelled"]._replace(rows=spread_out(rows, _FOR_ENTROPY))
        for name, rows in (("labelled", data.labeled), ("unlabelled", others))
    } | ({held_out: parts[held_out]} if held_out else {})

    def logits(name: str, examples: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if network.frozen:
            kernel, bias = (classifier.ema[weight].numpy() for weight in classifier.head)
            return examples[rows] @ kernel + bias
        return predictor._logits(counted((examples[row] for row in rows), len(rows), name))

    return {name: logits(name, x, rows) for name, (x, _, rows) in samples.items() if len(rows)}


def mean_entropy(logits: np.ndarray) -> float:
    """In nats."""
    return float(entr(softmax(logits)).sum(axis=1).mean())


def tsne(logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Some of the images as points in a plane, and their labels. None if they are too alike."""
    rows = spread_out(np.arange(len(truth)), _FOR_TSNE)
    if len(rows) < _LEAST_FOR_TSNE or not np.ptp(logits[rows], axis=0).any():
        return None
    embedding = TSNE(perplexity=min(30, len(rows) / 3), random_state=0)
    return embedding.fit_transform(logits[rows]), truth[rows]


def _judged(data: Dataset, name: str, part: Part, logits: np.ndarray) -> dict[str, Any]:
    names, truth = data.source.all_classes, part.labels[part.rows]
    predicted, confidence = logits.argmax(axis=1), softmax(logits).max(axis=1)
    sizes = np.bincount(truth, minlength=len(names))
    right = np.bincount(truth[predicted == truth], minlength=len(names))
    wrong = np.flatnonzero(predicted != truth)
    # Of many classes, the matrix has those with the lowest recall.
    recall = np.where(sizes > 0, right / np.maximum(sizes, 1), np.inf)
    shown = np.sort(np.argsort(recall, kind="stable")[:_MOST_NAMED])
    return {
        "images": len(truth),
        "accuracy": 100 * right.sum() / len(truth),
        "margin": 100 * _margin(right.sum() / len(truth), len(truth)),
        "names": names,
        "recall": list(zip(names, right.tolist(), sizes.tolist(), strict=True)),
        "shown": shown.tolist(),
        "confusion": [
            np.bincount(predicted[truth == label], minlength=len(names))[shown].tolist()
            for label in shown
        ],
        "mistakes": [
            {
                "picture": figures.picture(part.images[part.rows[i]]),
                "name": data.source.name_of(part.rows[i], test=name == "test"),
                "truth": names[truth[i]],
                "predicted": names[predicted[i]],
                "confidence": confidence[i],
            }
            for i in wrong[np.argsort(-confidence[wrong], kind="stable")[:_MISTAKES]]
        ],
        "tsne": figures.scatter(*points) if (points := tsne(logits, truth)) else "",
    }


def _margin(share: float, count: int) -> float:
    """Half the width of Wilson's 95% interval."""
    z = 1.96
    return z * math.sqrt(share * (1 - share) / count + (z / count / 2) ** 2) / (1 + z * z / count)


def _views(predictor: Predictor, data: Dataset, rows: np.ndarray) -> dict[str, list[str]]:
    """The images as they are, and under each token of the run's `augment`."""
    settings = AugmentSettings.of(predictor._saved.settings)
    tokens, pixels = settings.augment.split("."), data.source.train_images[rows]
    if predictor._settings.network.frozen:
        return {"As stored": list(map(figures.picture, pixels))}
    positions = tuple(map(tokens.index, dict.fromkeys(tokens)))
    augmenter = Augmenter(
        settings, Views(labeled=positions), data.name.name, predictor._classifier.form
    )
    learnt = variables_in({"augmenter": augmenter})
    predictor._saved.restore({k: v for k, v in learnt.items() if k in predictor._saved.arrays})
    views, _ = augmenter(tf.constant(pixels), tf.constant(pixels[:0]), Draws(0, 0))
    shown = {"As stored": pixels}
    for position, view in zip(positions, views, strict=True):
        strength = "Weak" if tokens[position] in ("x", "m", "d", "dc") else "Strong"
        shown[f"{strength}: {tokens[position]}"] = np.rint((view.numpy() + 1) * 127.5).clip(0, 255)
    return {
        name: [figures.picture(one.astype(np.uint8)) for one in row] for name, row in shown.items()
    }
