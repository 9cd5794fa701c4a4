"""Label spreading against its closed form, and the graph that it runs on."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import built
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from algorithms.label_spreading import LabelSpreading
from libml.data.dataset import Dataset
from libml.data.names import DatasetName
from libml.data.source import DecodedData
from libml.embeddings import neighbors
from libml.training.run import trainer_of

TRUTH = np.arange(300) % 3
both_sizes = pytest.mark.parametrize("sizes", ["found", "equal"])


def clusters(spread, width=8, seed=0):
    noise = np.random.default_rng(seed).normal(0, spread, (len(TRUTH), width))
    return (np.eye(width)[TRUTH] + noise).astype(np.float32)


def graph_of(points, count):
    return neighbors.neighbor_graph(neighbors.nearest(points, count))


def started(features, labels, labeled, **settings):
    """A model after its guesses, on five parts of features as DINOv2's are."""
    rows = np.arange(len(labels))
    parts = {"test_images": features[:0], "test_labels": labels[:0], "keys": rows, "digest": ""}
    source = DecodedData(classes=list("abc"), train_images=features, train_labels=labels, **parts)
    data = Dataset(DatasetName("none"), source, np.array(labeled), rows, rows[:0])
    trainer = trainer_of(model := LabelSpreading(preset="frozen", **settings))
    trainer.initialize(trainer.build(data), data)
    return model


def test_the_graph_links_each_point_to_its_nearest_by_the_cosine_cubed(monkeypatch):
    points = normalize(clusters(0.3))
    links = kneighbors_graph(points, 5).toarray() * (points @ points.T) ** 3
    assert_allclose(graph_of(points, 5).toarray(), links + links.T, atol=1e-5)
    monkeypatch.setattr(neighbors, "_MOST_EXACT", 100)
    found = graph_of(points, 5).toarray()
    assert (found[links > 0] > 0).mean() > 0.98 and not found.diagonal().any()


def test_spreading_reaches_the_papers_closed_form():
    graph = graph_of(normalize(clusters(0.5)), 10)
    labels = np.where(np.arange(300) < 7, TRUTH, -1)
    weights = graph.toarray()
    normalized = weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0)))
    wanted = np.linalg.solve(np.eye(300) - 0.95 * normalized, labels[:, None] == np.arange(3))
    wanted = normalize(wanted / wanted.sum(axis=0), "l1")
    assert_allclose(
        built(LabelSpreading, arch="mlp", hidden=2).spread(graph, labels), wanted, atol=0.01
    )


@both_sizes
@pytest.mark.parametrize(("telling", "name"), [((0,), "early blocks"), ((1, 2, 3), "class token")])
def test_the_labels_pass_over_a_description_that_tells_nothing(telling, name, sizes, capsys):
    def part(number):  # The others cluster just as tightly, but by something else.
        points = clusters(0.1, seed=number)
        return points if number in telling else np.random.default_rng(number).permutation(points)

    features = np.hstack([part(number) for number in range(5)])
    model = started(features, TRUTH, range(12), class_sizes=sizes)
    shares = {k: int(v) for k, v in re.findall(r"(\w+ \w+) (\d+)%", capsys.readouterr().out)}
    assert shares.pop(name) < (min(shares.values()) if sizes == "found" else 1)
    assert_array_equal(np.argmax(model.guesses, axis=1), TRUTH)
    assert_array_equal(np.argmax(model.classifier(features, ema=True).logits, axis=1), TRUTH)


def test_with_equal_classes_the_guesses_and_the_predicted_classes_are_those_of_format_2():
    recorded = np.load(Path(__file__).parents[1] / "oracle/label_spreading.npz")
    features = np.hstack([clusters(0.35 + 0.05 * number, seed=number) for number in range(5)])
    model = started(features, TRUTH, [0, 3, 6, 9, 12, 15, 1, 4, 7, 2], class_sizes="equal")
    assert_allclose(model.guesses, recorded["guesses"], atol=1e-4)
    logits = model.classifier(features, ema=True).logits
    assert_array_equal(np.argmax(logits, axis=1), recorded["probabilities"].argmax(axis=1))


@both_sizes
def test_hidden_labels_change_nothing(sizes):
    features = np.hstack([clusters(0.5, seed=number) for number in range(5)])
    wrong = np.where(np.arange(300) < 6, TRUTH, 0)
    first, second = (
        started(features, labels, range(6), class_sizes=sizes).state() for labels in (TRUTH, wrong)
    )
    for name, variable in first.items():
        assert_array_equal(variable, second[name])


@both_sizes
@pytest.mark.parametrize("count", [3, 4, 40])
@pytest.mark.parametrize("alike", [False, True])
def test_one_label_a_class_tiny_pools_and_copies_give_a_finite_model(count, alike, sizes):
    features = np.hstack([clusters(0.1, seed=number) for number in range(5)])[:count]
    model = started(
        features[[0] * count] if alike else features, TRUTH[:count], range(3), class_sizes=sizes
    )
    logits = model.classifier(features, ema=True).logits
    assert np.isfinite(logits).all()
    assert_allclose(np.sum(model.guesses, axis=1), 1, rtol=1e-5)
    assert alike or np.argmax(logits, axis=1).tolist() == TRUTH[:count].tolist()


def test_an_untrained_network_gets_a_warning(tiny, capsys):
    trainer = trainer_of(LabelSpreading(**tiny))
    trainer.initialize(trainer.build(data := trainer.load()), data)
    assert "--preset=frozen" in capsys.readouterr().err
