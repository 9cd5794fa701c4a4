"""What a run's network makes of its data."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr
from sklearn.manifold import TSNE

from libml.augment.augmenter import Augmenter
from libml.augment.views import AugmentSettings, Views
from libml.core.backend import tf
from libml.core.draws import Draws
from libml.core.state import variables_in
from libml.data.dataset import Dataset, Part, spread_out
from libml.data.source import Source
from libml.labelling import findings as inspection
from libml.report import figures
from libml.report.runs import StoredRun
from libml.use.evaluate import Evaluation
from libml.use.predictor import Predictor, softmax

_FOR_ENTROPY, _FOR_TSNE, _LEAST_FOR_TSNE = 2000, 1500, 10
_VIEWED, _MISTAKES, _MOST_NAMED = 10, 16, 30
_MOST_INSPECTED = 20_000


def findings(run: StoredRun, data: Dataset) -> dict[str, Any]:
    """For the page. The held-out images are the test set, or else the validation set."""
    predictor, parts = Predictor(run.folder), data.parts()
    held_out = next((name for name in ("test", "validation") if name in parts), "")
    others = data.never_labeled
    outputs = outputs_by_part(predictor, data, held_out)
    found = {
        "held_out": held_out,
        "entropy": {
            name: (mean_entropy(one.logits), len(one.rows)) for name, one in outputs.items()
        },
        "views": _views(
            predictor, data, spread_out(others if len(others) else data.labeled, _VIEWED)
        ),
        "pile": _pile(data, outputs) if len(others) and held_out != "test" else None,
        "galleries": _galleries(run, predictor, data) if run.asked_for else None,
    }
    if held_out:
        found |= _judged(data, held_out, parts[held_out], outputs[held_out].logits)
    return found


class Outputs(NamedTuple):
    """The network's, for some images."""

    rows: np.ndarray
    logits: np.ndarray
    embeddings: np.ndarray


def outputs_by_part(predictor: Predictor, data: Dataset, held_out: str) -> dict[str, Outputs]:
    """Of some labelled images, some unlabelled ones, and all of the part `held_out`."""
    others = data.never_labeled
    most = _FOR_ENTROPY * (10 if predictor._settings.network.frozen else 1)
    samples = {"labelled": spread_out(data.labeled, most), "unlabelled": spread_out(others, most)}
    if held_out:
        first = len(data.source.train_labels) * (held_out == "test")
        samples[held_out] = first + data.parts()[held_out].rows
    return {
        name: Outputs(rows, *predictor._outputs(data.source, rows, predictor._cache_dir()))
        for name, rows in samples.items()
        if len(rows)
    }


def _pile(data: Dataset, outputs: dict[str, Outputs]) -> dict[str, Any]:
    """The unlabelled images by their predicted class, and a map of them."""
    source, (rows, logits, embeddings), labeled = (
        data.source,
        outputs["unlabelled"],
        outputs["labelled"],
    )
    predicted, confidence, classes = logits.argmax(axis=1), softmax(logits).max(axis=1), []
    for label, name in enumerate(source.classes[:_MOST_NAMED]):
        members = np.flatnonzero(predicted == label)
        members = members[np.argsort(-confidence[members], kind="stable")]
        shown = members[np.linspace(0, len(members) - 1, min(len(members), _VIEWED), dtype=int)]
        examples = [(_shown(source, rows[i]), confidence[i]) for i in shown]
        classes.append({"name": name, "count": len(members), "examples": examples})
    known, some = (spread_out(np.arange(len(r)), n) for r, n in ((labeled.rows, 300), (rows, 1200)))
    labels = np.append(source.labels[labeled.rows[known]], predicted[some])
    points = tsne(np.concatenate([labeled.embeddings[known], embeddings[some]]), labels)
    drawn = figures.scatter(*points, ringed=len(known)) if points else ""
    return {"images": len(rows), "classes": classes, "map": drawn}


def _galleries(run: StoredRun, predictor: Predictor, data: Dataset) -> dict[str, Any] | None:
    """What `fewlabels inspect` finds, if the run has left the features for it in the cache."""
    settings = run.settings
    if not (settings["frozen"] or settings["guide"]) or len(data.source.keys) > _MOST_INSPECTED:
        return None
    flags = {"arch": settings["arch"], "weights": predictor._settings.network.weights}
    flags["cache_dir"] = predictor._cache_dir()
    every = inspection.findings(data, flags)
    by_kind = {kind: [one for one in every if one.kind == kind] for kind in inspection.KINDS}
    return {
        kind: (
            len(found),
            [
                ([_shown(data.source, r) for r in (f.row, f.twin) if r is not None], f.detail)
                for f in found[:_MISTAKES]
            ],
        )
        for kind, found in by_kind.items()
    }


def _shown(source: Source, row: int) -> dict[str, str]:
    return {"picture": figures.picture(source.image(row)), "name": source.name_of(row)}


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
    wrong = np.flatnonzero(predicted != truth)
    return {
        "evaluation": Evaluation.of(truth, predicted, names, f"{len(truth):,} {name} images."),
        "names": names,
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
