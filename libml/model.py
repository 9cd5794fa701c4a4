"""The base model: what a method defines, what its loss may call, and what users call."""

from __future__ import annotations

import abc
import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from libml.augment.views import Views
from libml.core.backend import tf
from libml.core.code import Code
from libml.core.configuration import Configuration
from libml.core.console import muted
from libml.core.errors import UserError
from libml.core.fields import Field
from libml.core.methods import file_of, find_method, method_name
from libml.core.schema import Schema
from libml.core.state import Variables
from libml.data.loading import DataSettings, dataset_of_arrays
from libml.distribute.devices import DeviceSettings
from libml.features.pool import Pool
from libml.losses import cross_entropy
from libml.networks.classifier import ClassifierSettings
from libml.run.baseline import baseline_flags
from libml.run.estimate import estimate
from libml.run.settings import RunSettings
from libml.run.trainer import Trainer
from libml.step.batches import Batch
from libml.step.passes import arranged
from libml.step.step import Step
from libml.step.terms import Terms
from libml.store.folder import FolderSettings
from libml.store.records import BASELINE, remember_latest, summary
from libml.store.sources import Source, Sources
from libml.use.predictor import Predictor

Kind = TypeVar("Kind", bound="Model")
_MOST_STATE = 2_000_000_000  # 8 GB, in memory and in every checkpoint.
_SHARED_WITH_COMPANIONS = DataSettings, ClassifierSettings, FolderSettings, DeviceSettings


class _FromStep:
    """An attribute that the step provides. A method's state of that name would hide it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Any:
        return self if model is None else getattr(model._step, self._name)

    def __set__(self, model: Any, value: Any) -> None:
        raise UserError(f"self.{self._name} is the base model's. Give yours another name.")


class Model(abc.ABC):
    """The base class of every method. Its settings are keywords here, and flags in a command.

    A subclass declares its own settings, and changes a default by plain assignment.
    """

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    omitted: ClassVar[tuple[str, ...]] = ()  # Inherited settings that this class does not offer.

    # The parts declare the base settings. These are the ones that methods read.
    arch: str
    augment: str
    batch: int
    class_sizes: str
    dataset: str
    dropout: float
    epochs: float
    train_kimg: int
    uratio: int

    folder: Path | None = None  # The run's, once `train` has returned.
    _predictor: Predictor | None = None
    _step: Step
    _given: Mapping[str, Any] = {}
    _values: Mapping[str, Any] = {}
    _others: Mapping[str, Any] = {}  # Attributes that a program has set, and that are no settings.
    _creating_state = False

    def __init__(self, **given: Any) -> None:
        self._configure({**self._given, **given})
        configuration_of(self).note_surprises(given)

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning a setting is the same as giving it as a keyword."""
        schema = schema_of(type(self))
        if name in schema.fields and not self._creating_state:
            self._configure(schema.assigned(self._given, name, value))
            return
        if name in schema.fields and (name in _READ or name in schema.own or np.isscalar(value)):
            raise UserError(
                f"create_state assigns self.{name}, which is the setting --{name}. Give your "
                "state another name, or change the setting in __init__."
            )
        vars(self).pop(name, None)  # State is kept in the order of its creation.
        super().__setattr__(name, value)
        if name not in _READ and (name in self._others or "_step" not in vars(self)):
            vars(self)["_others"] = {**self._others, name: value}

    # What a method defines.

    @property
    def views(self) -> Views:
        """The views that `loss` gets. A plain class attribute will do."""
        return Views()

    @abc.abstractmethod
    def loss(self, x: Batch, u: Batch) -> Terms:
        """The terms of the loss, from the labelled batch `x` and the unlabelled batch `u`."""

    def create_state(self) -> None:
        """Create variables as attributes. All are checkpointed, and the trainable ones trained."""

    def check(self) -> None:
        """Raise UserError for settings that do not go together."""

    def pretraining(self) -> Model | None:
        """A run to finish first. Its weights, but for the last layer's, start this one."""
        return None

    def guess_pool(self, pool: Pool) -> np.ndarray | None:
        """Class probabilities before the first step. A pretrained last layer is fitted to them."""
        return None

    def guess_tags(self, pool: Pool) -> np.ndarray | None:
        """The same with --tags, which only a method that has this takes: the chance of each."""
        return None

    # Steps of a loss, which a variant or an add-on may replace.

    def labeled_loss(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """The loss of each labelled image."""
        return cross_entropy(targets, logits)

    def refine_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor | None) -> tf.Tensor:
        """Better class probabilities for `u`. `labeled` has those of x, if the method has them."""
        return guesses

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor | None) -> tf.Tensor:
        """How much each refined guess counts, from 0 to 1."""
        # Not tf.ones, an op that would change how the graph is simplified, and so its rounding.
        return tf.constant(1.0, shape=guesses.shape[:1])

    def assess_guesses(
        self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The refined guesses, and their weights."""
        guesses = self.refine_guesses(self._step.imbalance.guesses(guesses), u, labeled)
        return guesses, self.weigh_guesses(guesses, u, labeled)

    # What a method may use.

    classifier = _FromStep()
    sizes = _FromStep()
    seen = _FromStep()  # Labelled images so far.
    draws = _FromStep()  # The random numbers of this step.

    def forward(
        self,
        images: tf.Tensor | Sequence[tf.Tensor],
        *,
        update_stats: bool,
        noise: str = "",
        exact: bool = False,
        with_embedding: bool | Literal["unpooled"] = False,
    ) -> tf.Tensor:
        """Logits from one training pass; for a list of views, a list from one joint pass.

        The pass normalises with its own batch statistics, and moves the running ones if asked. It
        draws its own dropout and other noise, unless passes give that `noise` the same name. An
        `exact` pass is in float32 whatever `precision` is. `with_embedding` makes each result a
        pair: (logits, embedding), or if it is "unpooled" (logits, the last feature maps, flat).
        """
        flat = with_embedding == "unpooled"
        outputs, statistics = self._step.passes(images, noise=noise, exact=exact, unpooled=flat)
        if update_stats:
            self._step.move_statistics(statistics)
        return arranged(images, outputs, with_embedding)

    def teacher(
        self,
        images: tf.Tensor | Sequence[tf.Tensor],
        *,
        training: bool = True,
        with_embedding: bool = False,
    ) -> tf.Tensor:
        """The same from the averaged weights, in training or inference mode. No statistics move."""
        outputs, _ = self._step.passes(images, ema=True, training=training)
        return arranged(images, outputs, with_embedding)

    def embed(self, images: tf.Tensor) -> tf.Tensor:
        """What the last layer would get, before dropout, in a training pass. No statistics move."""
        (outputs,), _ = self._step.passes(images)
        return outputs.embedding

    def targets(self, x: Batch) -> tf.Tensor:
        """The true labels, one-hot and smoothed, (examples, classes)."""
        classes, smoothing = self._step.sizes.classes, self._step.settings.training.smoothing
        return (1 - smoothing) * tf.one_hot(x.labels, classes) + smoothing / classes

    def ramp(self) -> tf.Tensor:
        """Rises from 0 to 1 as the `warmup_*` settings say."""
        return self._step.ramp()

    def class_table(self) -> tf.Variable:
        """For `create_state`: zeros, with a row for each image and a column for each class."""
        shape = self._step.sizes.examples, self._step.sizes.classes
        if math.prod(shape) > _MOST_STATE:
            raise UserError(
                f"This method keeps a number for each of {shape[0]:,} images and {shape[1]:,} "
                f"classes, and the limit is {_MOST_STATE:,} in all. mean_teacher keeps none."
            )
        return tf.Variable(tf.zeros(shape), trainable=False)

    def companion(self, method: type[Kind], **settings: Any) -> Kind:
        """A run of another method with this one's data, network, seed, folder and device."""
        names = {"seed", *(name for part in _SHARED_WITH_COMPANIONS for name in part.fields())}
        return method(**configuration_of(self).shared_with(schema_of(method), names) | settings)

    # What users call.

    def train(self, **arrays: Any) -> dict[str, float]:
        """Train, or resume, to the end, on `dataset` or on arrays named as in an .npz file.

        Returns last01, last10, last20 and last50 in percent; none if there are no test images.
        """
        if arrays:
            run = RunSettings.of(configuration_of(self).for_parts())
            self.dataset = dataset_of_arrays(run.data, run.sides, arrays, type(self).dataset)
        trainer, baseline = trainer_of(self), functools.partial(_baseline_of, self)
        folder = trainer.run(conclude=functools.partial(estimate, trainer, baseline))
        self.folder, self._predictor = folder.path, None
        remember_latest(folder.path)
        return summary(folder.reports)

    def predict(self, images: Any) -> np.ndarray:
        """The label of each image, by the run that `train` finished."""
        if self.folder is None:
            raise UserError("Call train() first. For a finished run it returns at once.")
        self._predictor = self._predictor or Predictor(self.folder, arch=self.arch)
        return self._predictor.predict(images)

    @classmethod
    def fields(cls) -> dict[str, Field]:
        """Every setting that this class offers, its own first."""
        return schema_of(cls).fields

    @classmethod
    def defaults(cls, preset: str = "") -> dict[str, Any]:
        """The value of every setting when only the preset is given."""
        return schema_of(cls).defaults(preset)

    def settings(self) -> dict[str, Any]:
        """The value of every setting."""
        return dict(configuration_of(self).values)

    def state(self) -> Variables:
        """All the variables of the run, by their paths in a checkpoint."""
        return self._step.variables()

    def _configure(self, given: Mapping[str, Any]) -> None:
        schema = schema_of(type(self))
        values = schema.resolve(given)
        new = {k: v for k, v in values.items() if self._values.get(k, self) != v}
        vars(self).update({name: value for name, value in new.items() if name in schema.attributes})
        self._given, self._values = given, values

    def _attach(self, step: Step) -> None:
        self._step, self._creating_state = step, True
        try:
            self.create_state()
        finally:
            self._creating_state = False


_READ = {*Model.__annotations__, "_creating_state"}  # The base model's own attributes.
for _name, _field in RunSettings.fields().items():  # The defaults that subclasses inherit.
    setattr(Model, _name, getattr(_field.owner, _name))


@functools.cache
def schema_of(method: type[Model]) -> Schema:
    """The method's settings, and the base model's."""
    return Schema(method, RunSettings.fields())


def configuration_of(model: Model) -> Configuration:
    """A model's settings as they are now."""
    schema = schema_of(type(model))
    fixed = {name: getattr(model, name) for name in schema.fixed}
    return Configuration(schema, model._values, fixed, frozenset(model._given))


def trainer_of(model: Model) -> Trainer:
    """The run of a model with its settings as they are now. Raises UserError if they are wrong."""
    model.check()
    _refuse_idle_names(type(model))
    hooks = {"names": "guess_pool", "tags": "guess_tags"}
    own = {k for k, v in hooks.items() if getattr(type(model), v) is not getattr(Model, v)}
    RunSettings.of(configuration_of(model).for_parts()).check_labels(method_name(type(model)), own)
    if earlier := model.pretraining():
        earlier.check()
    first = functools.partial(trainer_of, earlier) if earlier else None
    guide = functools.partial(_guide_of, model)
    code = functools.partial(_code_of, model)
    return Trainer(model, Model._attach, configuration_of(model), first, guide, code)


def load_method(name: str) -> type[Model]:
    """The class that the name stands for."""
    return find_method(name, Model)  # type: ignore[type-abstract]


def _code_of(model: Model) -> Sources:
    found = {"method": Source(file_of(type(model)).name, _hash_of(model))}
    if guide := RunSettings.of(configuration_of(model).for_parts()).start.guide:
        with muted():
            found["guide"] = Source(guide, _hash_of(load_method(guide)(preset="frozen")))
    return {kind: source for kind, source in found.items() if source.hash}


def _hash_of(model: Model) -> str:
    """Of the user's part of the method. What presets give is hashed as settings."""
    schema = schema_of(type(model))
    ignored = {"presets", *(name for name, field in schema.fields.items() if not field.hashed)}
    defaults = [vars(owner).get("presets", {}).get("") for owner in type(model).__mro__]
    return Code(type(model), ignored, [model._others, list(filter(None, defaults))]).digest


def _refuse_idle_names(method: type[Model]) -> None:
    """A setting that is taken from the base model and then never used was meant for that."""
    if taken := schema_of(method).taken:
        for name in sorted(taken.keys() - Code(method).names):
            raise UserError(
                f"{taken[name].__name__} declares {name} as a setting of its own, and never uses "
                f"it. To change the base model's default, write `{name} = ...` with no annotation."
            )


def _baseline_of(model: Model) -> Trainer:
    own = configuration_of(model)
    return trainer_of(load_method(BASELINE)(**baseline_flags(own.brief(), own.for_parts())))


def _guide_of(model: Model, name: str) -> Trainer:
    """The very run that the method has with --preset=frozen on this data."""
    method = load_method(name)
    flags = map(schema_of(method).base_flag, ("preset", "frozen", "dropout", "lora", "patches"))
    own = method.defaults("frozen") | {"preset": "frozen"}
    fitting = configuration_of(model).shared_with(schema_of(method), ("turn", "self_train"))
    return trainer_of(model.companion(method, **{flag: own[flag] for flag in flags}, **fitting))
