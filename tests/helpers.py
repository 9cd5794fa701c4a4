import contextlib
import csv
import dataclasses
import io
from pathlib import Path

import numpy as np
import pytest

from algorithms.supervised import Supervised
from libml import Batch, launch, tf
from libml.backend.draws import Draws
from libml.data.dataset import Dataset
from libml.data.forms import to_unit_range
from libml.data.images import as_picture
from libml.data.loading import load_data
from libml.data.names import DatasetName
from libml.data.settings import DataSettings
from libml.data.source import DecodedData
from libml.diagnostics.contract import AT_WORK, SMALL_STEPS
from libml.store.migrations import earlier_readings
from libml.training.identity import experiment_of, folder_name, sources_of
from libml.training.method import configuration_of
from libml.training.run import trainer_of
from libml.training.step.blocks import examples_of
from libml.utils.cells import unguarded

SMALL = {"filters": 4, "repeat": 1, "scales": 1, "batch": 4}
# Between them: CTAugment, a per-example table, and a teacher.
IN_CI = "fixmatch", "temporal_ensembling", "mean_teacher"


def long_unless(in_ci, *values):
    """A case of a slow test, which otherwise only `make test-long` runs."""
    return pytest.param(*values, marks=() if in_ci else pytest.mark.long)


def stripes(train=90, test=30, shape=(8, 8, 3)):
    """Three classes that a tiny network learns in a few steps: rows, columns and neither."""
    generator = np.random.default_rng(0)
    arrays = {}
    for name, count in ("train", train), ("test", test):
        labels = generator.permutation(count) % 3
        images = generator.integers(0, 100, (count, *shape), np.uint8)
        images[labels == 0, ::2] += 150
        images[labels == 1, :, ::2] += 150
        arrays |= {f"x_{name}": images, f"y_{name}": labels}
    return arrays


def pictures(count, shape):
    """Noise with differing ranges and skews, and one flat image."""
    generator = np.random.default_rng(0)
    low, high, power = (
        generator.uniform(*r, (count, 1, 1, shape[2])) for r in [(0, 90), (150, 256), (0.5, 3)]
    )
    images = (low + (high - low) * generator.random((count, *shape)) ** power).astype(np.uint8)
    images[0] = 77
    return images


def load(dataset, decoder="", **settings):
    """With a `decoder`, as a run of that earlier format read it."""
    if decoder:
        values = Supervised(dataset=str(dataset), **settings).settings()
        return next(earlier_readings(values, None, decoder, Path()))
    return load_data(DataSettings(dataset=str(dataset), **settings))


def name_of_run(model):
    trainer = trainer_of(model)
    data = trainer.images()
    return folder_name(experiment_of(trainer, data, sources_of(trainer)), trainer.configuration)


def assert_holds(source, arrays):
    for name in "train", "test":
        np.testing.assert_array_equal(getattr(source, f"{name}_images"), arrays[f"x_{name}"])
        np.testing.assert_array_equal(getattr(source, f"{name}_labels"), arrays[f"y_{name}"])


def save_pictures(folder, images, names):
    for image, name in zip(images, names, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        as_picture(image).save(folder / name)


def built(method, shape=(8, 8, 3), classes=3, examples=8, labels=None, **settings):
    """A model with its variables and no data, for tests that feed it batches themselves."""
    labels = np.arange(examples) % classes if labels is None else np.array(labels)
    images, rows = np.zeros((len(labels), *shape), np.uint8), np.arange(len(labels))
    source = DecodedData(
        classes=list(map(str, range(classes))),
        **{
            "train_images": images,
            "train_labels": labels,
            "test_images": images,
            "test_labels": rows,
        },
        keys=np.arange(2 * len(rows)),
        digest="",
    )
    model = method(**settings)
    trainer_of(model).build(Dataset(DatasetName("none"), source, rows, rows, rows[:0]))
    return model


def prepared(method, **settings):
    """A model at the start of its run, and the feed of its steps."""
    model = method(**settings)
    trainer = trainer_of(model)
    data = trainer.load()
    trainer.initialize(trainer.build(data), data)
    return model, trainer.feed(data)


def part(kind, model):
    """The settings of that kind which the model's run would have."""
    return kind.of(configuration_of(model).for_parts())


def changed(model):
    """The settings that differ from its defaults."""
    configuration = configuration_of(model)
    return configuration.differences(configuration.schema.defaults())


def evaluated(run, *flags):
    """The last line of `fewlabels evaluate RUN`, as the accuracy of each part."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        launch(Supervised, [f"--eval_ckpt={run}", *flags])
    _, *words = output.getvalue().splitlines()[-1].split()
    return dict(zip(words[::2], map(float, words[1::2]), strict=True))


def raw_step(feed, step):
    return examples_of(feed.block(step, 1))


@dataclasses.dataclass(frozen=True)
class GivenDraws(Draws):
    """Draws whose Beta shares, permutations and noise are given by name."""

    given: dict = dataclasses.field(default_factory=dict)

    def beta(self, name, *_):
        return tf.constant(self.given[name], tf.float32)

    normal = beta

    def uniform(self, name, shape):
        return self.beta(name) if name in self.given else super().uniform(name, shape)

    def permutation(self, name, size):
        return tf.constant(self.given[name], tf.int32)


def batch(*views, labels=None, index=None):
    """A batch from uint8 views."""
    index = range(len(views[0]) if views else 0) if index is None else index
    labels = None if labels is None else tf.constant(labels, tf.int32)
    return Batch(tuple(map(to_unit_range, views)), tf.constant(list(index), tf.int32), labels)


def update(model, x, u, /, **draws):
    """One update on given views, and given draws if any; returns its scalars."""
    step = model.seed, model.seen // model.batch
    scalars = model._step.update(x, u, GivenDraws(*step, given=draws) if draws else Draws(*step))
    return {tag: float(value) for tag, value in scalars.items()}


def values(variables):
    return {name: variable.numpy() for name, variable in variables.items()}


def only_run(train_dir):
    (folder,) = train_dir.iterdir()
    return folder


def eager_to_learn(method, **settings):
    """Settings under which every term is at work from the first steps, on a tiny network."""
    return {
        name: value
        for name, value in (AT_WORK | SMALL_STEPS | settings).items()
        if name in method.fields()
    }


def made_up(seed):
    """The weights of a Dinov2Model with 2 blocks, 128 wide, for 5x5 patches."""
    shapes = {
        "embeddings.cls_token": (1, 1, 128),
        "embeddings.position_embeddings": (1, 26, 128),
    }
    layers = {"embeddings.patch_embeddings.projection": (128, 3, 14, 14), "layernorm": (128,)}
    for block in "encoder.layer.0", "encoder.layer.1":
        shapes |= {f"{block}.layer_scale{i}.lambda1": (128,) for i in (1, 2)}
        layers |= {f"{block}.norm{i}": (128,) for i in (1, 2)}
        layers |= {f"{block}.mlp.fc1": (512, 128), f"{block}.mlp.fc2": (128, 512)}
        for name in "attention.query", "attention.key", "attention.value", "output.dense":
            layers[f"{block}.attention.{name}"] = 128, 128
    return _drawn(seed, shapes, layers)


def made_up_vit():
    """The same for a ViTForImageClassification, with 2x2 patches."""
    shapes = {"vit.embeddings.cls_token": (1, 1, 128)}
    shapes["vit.embeddings.position_embeddings"] = 1, 5, 128
    layers = {"embeddings.patch_embeddings.projection": (128, 3, 16, 16), "layernorm": (128,)}
    for block in "encoder.layer.0", "encoder.layer.1":
        layers |= {f"{block}.layernorm_{place}": (128,) for place in ("before", "after")}
        layers |= {f"{block}.intermediate.dense": (512, 128), f"{block}.output.dense": (128, 512)}
        for name in "attention.query", "attention.key", "attention.value", "output.dense":
            layers[f"{block}.attention.{name}"] = 128, 128
    return _drawn(0, shapes, {f"vit.{k}": v for k, v in layers.items()} | {"classifier": (2, 128)})


def made_up_siglip():
    """The same for a SiglipModel, with 40 tokens and texts of 24."""
    vision, text, head = "vision_model.", "text_model.", "vision_model.head"
    shapes = {"logit_scale": (1,), "logit_bias": (1,), f"{head}.probe": (1, 1, 128)}
    shapes |= {f"{head}.attention.in_proj_weight": (384, 128)}
    shapes |= {f"{head}.attention.in_proj_bias": (384,)}
    for table, rows in (f"{vision}position", 4), (f"{text}position", 24), (f"{text}token", 40):
        shapes[f"{table.replace('.', '.embeddings.')}_embedding.weight"] = rows, 128
    layers = {f"{vision}embeddings.patch_embedding": (128, 3, 16, 16), f"{text}head": (128, 128)}
    norms = [f"{vision}post_layernorm", f"{text}final_layer_norm", f"{head}.layernorm"]
    blocks = [f"{tower}encoder.layers.{number}" for tower in (vision, text) for number in (0, 1)]
    norms += [f"{block}.layer_norm{number}" for block in blocks for number in (1, 2)]
    layers |= dict.fromkeys(norms, (128,)) | {f"{head}.attention.out_proj": (128, 128)}
    for block in *blocks, head:
        layers |= {f"{block}.mlp.fc1": (512, 128), f"{block}.mlp.fc2": (128, 512)}
    parts = "q", "k", "v", "out"
    layers |= {f"{block}.self_attn.{one}_proj": (128, 128) for block in blocks for one in parts}
    return _drawn(0, shapes, layers)


def _drawn(seed, shapes, layers):
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = np.random.RandomState(seed)  # Its numbers are the same in every NumPy.
    return {
        name: generator.normal(len(shape) == 1 and "bias" not in name, 0.1, shape).astype("f4")
        for name, shape in shapes.items()
    }


PILE = stripes(240, 0, shape=(14, 14, 3))
CLASSES = ["</script><img src=x onerror=alert(1)>", "=SUM(A1)", '猫, "x"']


def read_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return [{k: unguarded(v) for k, v in row.items()} for row in csv.DictReader(file)]


def write_rows(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


NAMES = "rows", "columns", "plain"  # Of the pile's classes, for the fixture `knowing`.
TAGS = ["<b>猫, x", "=blue", "red"]


def tagged(count=160):
    """Images whose three channels are each bright or dark, and those as their tags."""
    generator = np.random.default_rng(0)
    marks = (generator.random((count, 3)) < [0.5, 0.4, 0.3]).astype(np.uint8)
    return generator.integers(0, 60, (count, 14, 14, 3), np.uint8) + 180 * marks[
        :, None, None
    ], marks


def as_exported(predictor, images):
    """The probabilities with a last column for no class, as the export of a frozen run has them."""
    refused = np.isin(predictor.predict(images).astype(str), ["no class", "-1"])[:, None]
    return np.hstack([predictor.probabilities(images) * ~refused, refused])
