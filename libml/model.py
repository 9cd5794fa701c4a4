"""The base model: what a method defines, what its loss may call, and what users call."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from libml.augment.views import Views
from libml.backend.tensorflow import tf
from libml.backend.variables import Variables
from libml.data.loading import dataset_of_arrays
from libml.data.settings import DataSettings
from libml.embeddings.pool import Pool
from libml.inference.predictor import Predictor
from libml.inference.teacher import taught_by
from libml.losses import cross_entropy
from libml.networks.classifier import ClassifierSettings
from libml.store.folder import FolderSettings
from libml.store.records import summary
from libml.training.devices import DeviceSettings
from libml.training.inspection import StepValues, inspect_step
from libml.training.method import Configurable, configuration_of, schema_of
from libml.training.run import Control, train_run, trainer_of
from libml.training.settings import RunSettings
from libml.training.step.batches import Batch
from libml.training.step.passes import arranged
from libml.training.step.terms import Terms
from libml.utils.errors import UserError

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


class Model(Configurable):
    """The base class of every method. docs/adding-a-method.md shows how to write one.

    Its keywords are the flags that `fewlabels train METHOD --helpfull` lists. A subclass declares
    its own settings, and changes a default by plain assignment.

    Example:
        >>> from fewlabels import Loss, Model
        >>> class LabelsOnly(Model):
        ...     def loss(self, x, u):
        ...         logits = self.forward(x.weak, update_stats=True)
        ...         return {"xe": Loss(self.labeled_loss(self.targets(x), logits))}
        >>> model = LabelsOnly(dataset="digits.1@40-0", preset="quick", train_kimg=1)
    """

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
        """Pass images through the network in training mode, inside `loss`.

        Args:
            images: A view, or a list of views for one joint pass.
            update_stats: Whether the batch's statistics move batch norm's running ones.
            noise: Passes that give the same name share their dropout and other noise.
            exact: Whether to stay in float32, whatever `precision` is.
            with_embedding: Whether each result is a pair of the logits and the embedding. With
                "unpooled", it has the flattened last feature maps instead.

        Returns:
            The logits, (examples, classes), or for a list of views a list of them.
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
        names.remove("eager")  # That is for debugging this method, and would slow the other down.
        return method(**configuration_of(self).shared_with(schema_of(method), names) | settings)

    # What users call.

    def train(
        self, *, on_report: Callable[[dict[str, float]], Any] | None = None, **arrays: Any
    ) -> dict[str, float]:
        """Train, or resume, to the end. `folder` is then that of the run.

        Args:
            on_report: Gets each new report, as a dict of `images` and the TensorBoard tags. If it
                returns True, the run saves and pauses there.
            arrays: Images and labels in place of `dataset`, named as in an .npz file: `x_train`,
                `y_train` with -1 for no label, and so on.

        Returns:
            The median test accuracy in percent of the last 1, 10, 20 and 50 reports. With no test
            images the dict is empty.

        Example:
            >>> list(model.train())
            ['last01', 'last10', 'last20', 'last50']
        """
        if arrays:
            run = RunSettings.of(configuration_of(self).for_parts())
            self.dataset = dataset_of_arrays(run.data, run.sides, arrays, type(self).dataset)
        folder = train_run(trainer_of(self), asked=True, control=Control(on_report=on_report))
        self.folder, self._predictor = folder.path, None
        return summary(folder.reports)

    def inspect_step(self) -> StepValues:
        """Compute the run's next step in plain Python, and change nothing.

        That is the step after the newest checkpoint, or the first if the run has not begun.

        Returns:
            NumPy values: the batches `x` and `u` with their views, the `terms` that `loss` gave,
            and the whole loss's `gradients` by the names of the variables.

        Example:
            >>> step = model.inspect_step()
            >>> step.x.weak.shape, step.terms["xe"].values.shape
            ((16, 16, 16, 1), (16,))
        """
        return inspect_step(self)

    def predict(self, images: Any) -> np.ndarray:
        """Return the label of each of the `images` as `Predictor.predict` does, after `train`.

        Example:
            >>> model.predict(np.zeros((3, 16, 16), np.uint8)).shape
            (3,)
        """
        if self.folder is None:
            raise UserError("Call train() first. For a finished run it returns at once.")
        self._predictor = self._predictor or Predictor(self.folder, arch=self.arch)
        return self._predictor.predict(images)

    def state(self) -> Variables:
        """All the variables of the run, by their paths in a checkpoint."""
        return self._step.variables()

    _taught = staticmethod(taught_by)  # Training lies below inference, and cannot import it.
