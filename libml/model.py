"""The base model: takes a method's step through a whole run, from the data to the results."""

from __future__ import annotations

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from libml.checkpoints import Checkpoint
from libml.console import headed, muted, say, warn
from libml.data import DataSettings
from libml.data.census import class_counts, concerns, count_lines
from libml.data.dataset import Dataset
from libml.data.feed import Feed
from libml.data.pictures import JPEG
from libml.devices import Devices, DeviceSettings, hardware_concerns
from libml.errors import UserError
from libml.evaluation import Evaluator, outcome
from libml.learner import Learner
from libml.loop import Loop
from libml.networks import PRETRAINED, NetworkSettings
from libml.networks.inputs import InputSettings
from libml.networks.probe import last_layer
from libml.networks.timm import timm_weights
from libml.precision import PrecisionSettings, suggest_bfloat16
from libml.predictor import Predictor
from libml.pseudo_labels import Review
from libml.run_folder import Experiment, FolderSettings, RunFolder, summary
from libml.settings import as_flags
from libml.state import keep_off_the_host, variables_in
from libml.workers import Workers, join_workers

Method = TypeVar("Method", bound="Model")
_LOCAL = FolderSettings, DeviceSettings, PrecisionSettings
_SHARED = DataSettings, InputSettings, NetworkSettings, *_LOCAL


class Model(DataSettings, Learner, FolderSettings, DeviceSettings):
    """The base class of every method. `Learner` has what a loss is written with."""

    folder: Path | None = None  # The run's, once `train` has returned.
    _predictor: Predictor | None = None

    # What a method may define.

    def check(self) -> None:
        """Raise UserError for settings that do not go together."""

    def pretraining(self) -> Model | None:
        """A run to finish first. Its weights, but for the last layer's, start this one."""
        return None

    def companion(self, method: type[Method], **settings: Any) -> Method:
        """A run of another method with this one's data, network, seed, folder and device."""
        shared = {
            name: getattr(self, name)
            for name, field in self.fields().items()
            if field.owner in _SHARED and not self._unmet(field)
        }
        return method(**shared | {"seed": self.seed} | settings)

    # What users call.

    def train(self, **arrays: ArrayLike) -> dict[str, float]:
        """Train, or resume, to the end, on `dataset` or on arrays named as in an .npz file.

        Returns last01, last10, last20 and last50 in percent; none if there are no test images.
        """
        if arrays:
            self._take_arrays(arrays)
        folder = self._finish(wait=False)
        self.folder, self._predictor = folder.path, None
        return summary(folder.reports)

    def predict(self, images: ArrayLike) -> np.ndarray:
        """The label of each image, by the run that `train` finished."""
        if self.folder is None:
            raise UserError("Call train() first. For a finished run it returns at once.")
        self._predictor = self._predictor or Predictor(self.folder)
        return self._predictor.predict(images)

    def evaluate(self, checkpoint: str) -> dict[str, float]:
        """The accuracies of a checkpoint, or of a run folder's newest, by TensorBoard tag."""
        saved = Checkpoint.find(checkpoint)
        data = self.load_data(self.seed)
        headed("Data", data.describe(semi_supervised=False))
        if (saved.classes, saved.shape) != (data.source.classes, data.shape):
            raise UserError(f"{saved.path} was trained on other classes or another image size.")
        classifier = self._new_classifier(data.shape, len(saved.classes), self.seed)
        keep_off_the_host(classifier)
        saved.restore(variables_in({"classifier": classifier}))
        return Evaluator.of(classifier, data, self.uses_xla(), Workers())()

    # The run.

    def _check(self) -> None:
        self.check()
        self.check_length()
        self.check_network()
        self.dataset_name()
        self.check_augment(self.views)
        if earlier := self.pretraining():
            earlier.check()

    def _load(self) -> Dataset:
        self._check()
        return self.load_data(self.seed)

    def _finish(self, wait: bool) -> RunFolder:
        """If another process has the run, either `wait` for it or refuse."""
        workers = join_workers()
        with muted(when=not workers.chief), workers.watched():
            data = self._load()
            experiment = self._experiment(data)
            headed("Method", shlex.join([experiment.method, *as_flags(experiment.flags)]))
            headed("Data", data.describe(bool(self.views.unlabeled)))
            say("\n".join(" " * 8 + line for line in count_lines(data)))
            for concern in concerns(data, self.balance_classes):
                warn(concern)
            folder = RunFolder(self, experiment, workers)
            if folder.finished():
                headed("Finished", "by an earlier start; --rerun=NAME trains it again")
            else:
                for concern in hardware_concerns():  # Before the first op, which they may break.
                    warn(concern)
                self._build(data)
                with folder.claimed(wait):
                    self._train(data, folder, workers)
            workers.gather([0])  # None leaves while the chief writes.
            headed("Result", outcome(folder.reports[-1]))
            headed("Folder", str(folder.path))
        return folder

    def _train(self, data: Dataset, folder: RunFolder, workers: Workers) -> None:
        devices = Devices(self, self.feature_type(), workers)
        steps = self.last_step(self.sizes.pool)
        self._introduce(devices.describe(), steps)
        folder.record(devices.describe(), data.labeled, self._located())
        if folder.resume(self.state()):
            done, total = int(self.seen) / 1024, steps * self.batch / 1024
            headed("Resumed", f"{done:.1f} of {total:.0f} kimg were done")
        else:
            self._initialize(data)
        feed = self._feed(data)
        block = devices.block(self, data, feed.block(0, 1))
        evaluate = Evaluator.of(self.classifier, data, self.uses_xla(), workers)
        review, state = Review(self.pseudo_labels, data), self.state()
        Loop(self, steps, feed, block, evaluate, review, self.seen, state, folder, workers).run()

    def _feed(self, data: Dataset) -> Feed:
        return Feed(data, self.batch, self._unlabeled_batch(), self.seed, self.balance_classes)

    def _unlabeled_batch(self) -> int:
        return self.batch * self.uratio if self.views.unlabeled else 0

    def _initialize(self, data: Dataset) -> None:
        images, pool = data.source.train_images, data.in_order(data.unlabeled)
        self.classifier.calibrate(partial(self.augmenter.sample, images, pool, self.seed))
        if PRETRAINED.holds(self) and join_workers().chief:
            self.classifier.load(timm_weights(self.arch, self.weights))
            self.classifier.load(last_layer(self.classifier, data), whole=False)
        if earlier := self.pretraining():
            headed("First", "pre-training, as a run of its own")
            folder = earlier._finish(wait=True)  # Several runs of a sweep may share it.
            if join_workers().chief:
                self.classifier.start_from(Checkpoint.find(str(folder.path)).restore)
            headed("Then", f"{_script_name(type(self))}, from those weights")

    def _experiment(self, data: Dataset) -> Experiment:
        return Experiment(
            method=_script_name(type(self)),
            dataset=str(data.name),
            data=data.source.digest,
            classes=data.source.classes,
            counts=class_counts(data),
            pool=len(data.unlabeled),
            jpeg=any(name.lower().endswith(JPEG) for name in data.source.files),
            shape=data.shape,
            split=data.split_hash(),
            changed=self.changed(),
            flags=self.brief(),
            images=self.last_step(len(data.unlabeled)) * self.batch,
        )

    def _introduce(self, devices: str, steps: int) -> None:
        unlabeled = self._unlabeled_batch()
        size = sum(weight.shape.num_elements() for weight in self.classifier.weights.values())
        headed("Network", f"{self.arch}, {size:,} parameters, on {devices}")
        if self.precision == "auto" and not self.own_network():
            suggest_bfloat16(self.classifier.weights)
        headed(
            "Schedule",
            f"{steps:,} steps of {self.batch} labelled"
            + (f" and {unlabeled} unlabelled" if unlabeled else "")
            + f" images; {self.optimizer}, {self.lr_schedule} rate from {self.lr}; {self.augment}",
        )


def _script_name(method: type) -> str:
    """pi_model for PiModel in pi_model.py; the class's own name if its file is named otherwise."""
    stem = Path(getattr(sys.modules[method.__module__], "__file__", "")).stem
    return stem if stem.replace("_", "") == method.__name__.lower() else method.__name__
