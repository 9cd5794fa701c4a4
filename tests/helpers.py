import numpy as np

from libml import Batch, tf
from libml.batches import to_unit_range
from libml.data import DataSettings
from libml.data.dataset import Dataset
from libml.data.names import DatasetName
from libml.data.source import Source
from libml.draws import Draws


def stripes(train=90, test=30, shape=(8, 8, 3)):
    """Three classes that a tiny network learns in a few steps: rows, columns and neither."""
    generator = np.random.default_rng(0)
    arrays = {}
    for part, count in ("train", train), ("test", test):
        labels = generator.permutation(count) % 3
        images = generator.integers(0, 100, (count, *shape), np.uint8)
        images[labels == 0, ::2] += 150
        images[labels == 1, :, ::2] += 150
        arrays |= {f"x_{part}": images, f"y_{part}": labels}
    return arrays


def load(dataset, **settings):
    return DataSettings(dataset=str(dataset), **settings).load_data()


def built(method, shape=(8, 8, 3), classes=3, examples=8, **settings):
    """A model with its variables and no data, for tests that feed it batches themselves."""
    images, rows = np.zeros((examples, *shape), np.uint8), np.arange(examples)
    source = Source(list(map(str, range(classes))), images, rows, images, rows, "", "")
    model = method(**settings)
    model._build(Dataset(DatasetName("none"), source, rows, rows, rows[:0]))
    return model


def batch(*views, labels=None, index=None):
    """A batch from uint8 views."""
    index = range(len(views[0]) if views else 0) if index is None else index
    labels = None if labels is None else tf.constant(labels, tf.int32)
    return Batch(tuple(map(to_unit_range, views)), tf.constant(list(index), tf.int32), labels)


def update(model, x, u):
    """One update on given views; returns its scalars."""
    scalars = model._update(x, u, Draws(model.seed, model.seen // model.batch))
    return {tag: float(value) for tag, value in scalars.items()}


def values(variables):
    return {name: variable.numpy() for name, variable in variables.items()}


def only_run(train_dir):
    (folder,) = train_dir.iterdir()
    return folder
