"""What a run's network makes of its data."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr
from sklearn.manifold import TSNE

from libml.augment.augmenter import Augmenter
from libml.augment.policies import tokens_of
from libml.augment.views import AugmentSettings, Views
from libml.backend.draws import Draws
from libml.backend.tensorflow import tf
from libml.backend.variables import variables_in
from libml.config.imports import is_import_path
from libml.data.dataset import Dataset, Part
from libml.data.source import CHECK, NO_CLASS, DecodedData
from libml.embeddings.probabilities import softmax
from libml.inference.evaluate import Evaluation
from libml.inference.saved_run import Predictions, SavedRun
from libml.labelling import findings as inspection
from libml.report import figures
from libml.report.runs import ReportedRun
from libml.utils.paths import without_place
from libml.utils.rows import spread_out

_FOR_ENTROPY, _FOR_TSNE, _LEAST_FOR_TSNE = 2000, 1500, 10
_VIEWED, _MISTAKES, _MOST_EXAMPLES = 10, 16, 600
_MOST_INSPECTED = 20_000


def findings(run: ReportedRun, saved: SavedRun, data: Dataset) -> dict[str, Any]:
    """For the page. The held-out images are the test set, or else the validation set."""
    parts = data.parts()
    held_out = next((name for name in ("test", "validation") if name in parts), "")
    others = data.never_labeled
    outputs = outputs_by_part(saved, data, held_out)
    found = {
        "held_out": held_out,
        "entropy": {
            name: (mean_entropy(one.outputs.logits), len(one.rows)) for name, one in outputs.items()
        },
        "views": _views(
            run, saved, data, spread_out(others if len(others) else data.labeled, _VIEWED)
        ),
        "pile": _pile(data, outputs) if len(others) and held_out != "test" else None,
        "galleries": _galleries(run, saved, data) if run.asked_for else None,
    }
    if held_out:
        found |= _judged(data, held_out, parts[held_out], outputs[held_out].outputs)
    return found


class PredictedRows(NamedTuple):
    """Some images, and what the network makes of them."""

    rows: np.ndarray
    outputs: Predictions


def outputs_by_part(saved: SavedRun, data: Dataset, held_out: str) -> dict[str, PredictedRows]:
    """Of some labelled images, some unlabelled ones, and all of the part `held_out`."""
    others = data.never_labeled
    most = _FOR_ENTROPY * (10 if saved.network.frozen else 1)
    samples = {"labelled": spread_out(data.labeled, most), "unlabelled": spread_out(others, most)}
    if held_out:
        first = len(data.source.train_labels) * (held_out == "test")
        samples[held_out] = first + data.parts()[held_out].rows
    return {
        name: PredictedRows(rows, saved.of_rows(data.source, rows, saved.cache_dir))
        for name, rows in samples.items()
        if len(rows)
    }


def _pile(data: Dataset, samples: dict[str, PredictedRows]) -> dict[str, Any]:
    """The unlabelled images by their predicted class, and a map of them."""
    source, (rows, own) = data.source, samples["unlabelled"]
    labeled = samples.get("labelled", PredictedRows(rows[:0], own))  # With names there may be none.
    logits, embeddings, no_class = own
    predicted, confidence = logits.argmax(axis=1), own.confidence()
    groups = {n: (predicted == k) & ~no_class for k, n in enumerate(source.classes)}
    classes = [
        gallery(source, rows, name, group, confidence, len(groups))
        for name, group in (groups | ({NO_CLASS: no_class} if no_class.any() else {})).items()
    ]
    known, some = (spread_out(np.arange(len(r)), n) for r, n in ((labeled.rows, 300), (rows, 1200)))
    labels = np.append(source.labels[labeled.rows[known]], predicted[some])
    points = tsne(np.concatenate([labeled.outputs.embeddings[known], embeddings[some]]), labels)
    drawn = figures.scatter(*points, ringed=len(known)) if points else ""
    return {"images": len(rows), "classes": classes, "map": drawn}


def gallery(
    source: DecodedData,
    rows: np.ndarray,
    name: str,
    given: np.ndarray,
    sure: np.ndarray,
    classes: int,
) -> dict[str, Any]:
    """Of the rows that are `given` one of that many classes, some from surest to least sure."""
    each = min(_VIEWED, _MOST_EXAMPLES // classes)  # Of very many classes, only the counts.
    members = np.flatnonzero(given)
    members = members[np.argsort(-sure[members], kind="stable")]
    some = members[np.linspace(0, len(members) - 1, min(len(members), each), dtype=int)]
    examples = [(shown(source, rows[i]), sure[i]) for i in some]
    return {"name": name, "count": len(members), "examples": examples}


def _galleries(run: ReportedRun, saved: SavedRun, data: Dataset) -> dict[str, Any] | None:
    """What `fewlabels inspect` finds, if the run has left the features for it in the cache."""
    settings = run.settings
    if not (settings["frozen"] or settings["guide"]) or len(data.source.keys) > _MOST_INSPECTED:
        return None
    quantize = saved.network.quantize if settings["frozen"] else bool(settings["quantize"])
    flags = {"arch": settings["arch"], "weights": saved.network.weights, "quantize": quantize}
    flags["cache_dir"] = saved.cache_dir
    every = inspection.findings(data, flags)
    by_kind = {kind: [one for one in every if one.kind == kind] for kind in inspection.KINDS}
    return {
        kind: (
            len(found),
            [
                ([shown(data.source, r) for r in (f.row, f.twin) if r is not None], f.detail)
                for f in found[:_MISTAKES]
            ],
        )
        for kind, found in by_kind.items()
    }


def shown(source: DecodedData, row: int) -> dict[str, str]:
    """An image's picture and its name."""
    return {
        "picture": figures.picture(source.image(row)),
        "name": without_place(source.name_of(row)),
    }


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


def _judged(data: Dataset, name: str, part: Part, outputs: Predictions) -> dict[str, Any]:
    (logits, _, no_class), truth = outputs, part.labels[part.rows]
    names = list(dict.fromkeys(data.source.all_classes + [NO_CLASS] * bool(no_class.any())))
    predicted, confidence = logits.argmax(axis=1), outputs.confidence()
    if no_class.any():
        predicted[no_class] = names.index(NO_CLASS)
    # Mending only these in a random sample would make the run look better than it is.
    sampled = np.isin(part.rows, data.source.marks.get(CHECK, [])) & (name != "test")
    wrong = np.flatnonzero((predicted != truth) & ~sampled)
    groups = None if sampled.any() else data.held_out_groups().get(name)
    independent = groups.independent if groups else 0
    return {
        "evaluation": Evaluation.of(truth, predicted, names, data.remark_on(name), independent),
        "names": names,
        "independent": independent,
        "right": predicted == truth,
        "sampled": bool(sampled.any()),
        "mistakes": [
            {
                "picture": figures.picture(part.images[part.rows[i]]),
                "name": without_place(data.source.name_of(part.rows[i], test=name == "test")),
                "truth": names[truth[i]],
                "predicted": names[predicted[i]],
                "confidence": confidence[i],
            }
            for i in wrong[np.argsort(-confidence[wrong], kind="stable")[:_MISTAKES]]
        ],
        "tsne": figures.scatter(*points) if (points := tsne(logits, truth)) else "",
    }


def _views(
    run: ReportedRun, saved: SavedRun, data: Dataset, rows: np.ndarray
) -> dict[str, list[str]]:
    """The images as they are, and under each token of `augment` but for the user's own code."""
    settings = AugmentSettings.of(run.settings)
    tokens, pixels = tokens_of(settings.augment), data.source.train_images[rows]
    positions = tuple(tokens.index(one) for one in dict.fromkeys(tokens) if not is_import_path(one))
    if saved.network.frozen:
        return {"As stored": list(map(figures.picture, pixels))}
    augmenter = Augmenter(settings, Views(labeled=positions), data.name.name, saved.classifier.form)
    learnt = variables_in({"augmenter": augmenter})
    saved.checkpoint.restore({k: v for k, v in learnt.items() if k in saved.checkpoint.arrays})
    views, _ = augmenter({"x": tf.constant(pixels)}, Draws(0, 0))
    found = {"As stored": pixels}
    for position, view in zip(positions, views, strict=True):
        strength = "Weak" if tokens[position] in ("x", "m", "d", "dc") else "Strong"
        found[f"{strength}: {tokens[position]}"] = np.rint((view.numpy() + 1) * 127.5).clip(0, 255)
    return {
        name: [figures.picture(one.astype(np.uint8)) for one in row] for name, row in found.items()
    }
