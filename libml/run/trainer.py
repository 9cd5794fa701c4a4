"""Takes a method through a whole run, from the data to the results."""

from __future__ import annotations

import copy
import math
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from libml.core.configuration import Configuration
from libml.core.console import headed, muted, say, warn
from libml.core.errors import UserError
from libml.core.fields import as_flags
from libml.core.hardware import hardware_concerns
from libml.core.presets import PresetSettings
from libml.core.settings import Group
from libml.core.state import Variables, keep_off_the_host, variables_in
from libml.data.census import class_counts, concerns, count_lines
from libml.data.dataset import Dataset
from libml.data.feed import Feed
from libml.data.loading import DataSettings, absolute_paths, dataset_name, load_data
from libml.data.walk import JPEG
from libml.distribute.devices import Devices, DeviceSettings, uses_xla
from libml.distribute.workers import Workers, join_workers
from libml.networks.classifier import build_classifier
from libml.networks.precision import suggest_bfloat16
from libml.networks.settings import NetworkSettings
from libml.networks.weights import backbone_of
from libml.run.checkpoints import Checkpoint
from libml.run.earlier import mention_finished, start_from
from libml.run.evaluation import Evaluator, describe, outcome
from libml.run.features import as_features
from libml.run.folder import Experiment, FolderSettings, RunFolder
from libml.run.guide import Guidance, StartSettings
from libml.run.loop import Loop
from libml.run.pseudo_labels import PseudoLabelReport
from libml.run.start import Guessing, start
from libml.step.blocks import CompiledBlock
from libml.step.settings import StepSettings
from libml.step.step import Step


@dataclass(frozen=True)
class RunSettings(Group):
    """All the settings of the base model."""

    data: DataSettings
    step: StepSettings
    start: StartSettings
    folder: FolderSettings
    devices: DeviceSettings
    preset: PresetSettings

    @property
    def network(self) -> NetworkSettings:
        """The architecture."""
        return self.step.classifier.network

    @property
    def sides(self) -> tuple[int, ...]:
        """The image sides that suit it."""
        return self.network.sides()


class Trainer:
    """One run. Its settings are fixed when it is made."""

    def __init__(
        self,
        method: Guessing,
        configuration: Configuration,
        first: Callable[[], Trainer] | None,
        guide: Callable[[str], Trainer],
    ) -> None:
        """Refuses settings that cannot work.

        `first` gives the pre-training, if there is one, and `guide` a method's frozen run.
        """
        self._method, self._first = method, first
        self.configuration = configuration
        self.settings = settings = RunSettings.of(configuration.for_parts())
        self._seed, self._length = settings.step.training.seed, settings.step.length
        self._length.check(settings.network.frozen)
        settings.data.sizing(())
        settings.step.classifier.check()
        settings.start.check(settings.network)
        self._guide = guide(settings.start.guide) if settings.start.guide else None
        dataset_name(settings.data)
        settings.step.augment.check(method.views, configuration.schema.defaults()["augment"])

    def run(self, wait: bool = False) -> RunFolder:
        """Train, or resume, to the end. If another process has the run, `wait` for it or refuse."""
        workers = join_workers()
        with muted(when=not workers.chief), workers.watched():
            data = self.images()
            experiment = self.experiment(data)
            headed("Method", shlex.join([experiment.method, *as_flags(experiment.flags)]))
            headed("Data", data.describe(bool(self._method.views.unlabeled)))
            say("\n".join(" " * 8 + line for line in count_lines(data)))
            fitted = not self._length.length(len(data.unlabeled))  # A fit weighs classes equally.
            for concern in concerns(data, fitted or self.settings.step.training.balance_classes):
                warn(concern)
            folder = RunFolder(self.settings.folder, self.configuration, experiment, workers)
            if folder.finished():
                headed("Finished", "by an earlier start; --rerun=NAME trains it again")
            else:
                for concern in hardware_concerns():  # Before the first op, which they may break.
                    warn(concern)
                step = self.build(data := self._examples(data))
                with folder.claimed(wait):
                    self._train(step, data, folder, workers)
            workers.gather([0])  # None leaves while the chief writes.
            headed("Result", outcome(folder.reports[-1]))
            headed("Folder", str(folder.path))
        return folder

    def images(self) -> Dataset:
        """The run's data."""
        return load_data(self.settings.data, self._seed, self.settings.sides)

    def load(self) -> Dataset:
        """The same as the step takes it."""
        return self._examples(self.images())

    def build(self, data: Dataset) -> Step:
        """A step with new variables, which the method then uses."""
        return Step(self._method, self.settings.step, data)

    def initialize(self, step: Step, data: Dataset) -> None:
        """Give the variables the values that the run starts from."""
        images, pool = data.source.train_images, data.in_order(data.unlabeled)
        classifier = step.classifier
        classifier.calibrate(partial(step.augmenter.sample, images, pool, self._seed))
        guidance = self._guidance
        if join_workers().chief:
            start(self._method, classifier, data, self.settings.network.frozen, guidance)
        if earlier := self.settings.start.start_from:
            if join_workers().chief:
                start_from(earlier, classifier, data.source.classes)
        elif self._first:
            headed("First", "pre-training, as a run of its own")
            folder = self._first().run(wait=True)  # Several runs of a sweep may share it.
            if join_workers().chief:
                classifier.start_from(Checkpoint.find(str(folder.path)).restore)
            headed("Then", f"{method_name(type(self._method))}, from those weights")

    def feed(self, data: Dataset) -> Feed:
        """The examples of each step."""
        sizes = self.settings.step.batch_sizes(self._method.views)
        data = self._guidance.added_to(data) if self._guidance else data
        return Feed(data, *sizes, self._seed, self.settings.step.training.balance_classes)

    def compile(self, step: Step, data: Dataset, devices: Devices) -> CompiledBlock:
        """Blocks of the step on those devices. Each further one gets a copy of the method."""

        def another() -> Step:
            return Step(copy.copy(self._method), self.settings.step, data)

        return devices.block(step, another, self.feed(data).block(0, 1))

    def experiment(self, data: Dataset) -> Experiment:
        """What the run's folder records, and is named by."""
        return Experiment(
            method=method_name(type(self._method)),
            defined_in=_file_of(type(self._method)).name,
            dataset=str(data.name),
            data=data.source.digest,
            classes=data.source.classes,
            counts=class_counts(data),
            pool=len(data.unlabeled),
            jpeg=any(name.lower().endswith(JPEG) for name in data.source.files),
            shape=data.shape,
            split=data.split_hash(),
            changed=self.configuration.changed(),
            flags=self.configuration.brief(),
            images=self._length.last_step(len(data.unlabeled)) * self._length.batch,
            backbone=backbone_of(self.settings.network),
            levels=data.source.levels._asdict(),
        )

    @cached_property
    def _guidance(self) -> Guidance | None:
        """A resumed run needs it too, and finds the guide's run finished."""
        if not self._guide:
            return None
        features, settings = self._guide.load(), self.settings.start
        with muted():
            folder = self._guide.run(wait=True)  # Several runs of a sweep may share it.
        guidance = Guidance.read(folder.path, features, settings.trust, join_workers())
        trusted = f"; {len(guidance.rows):,} of its guesses count as labels" * bool(guidance.rows)
        headed("Guide", f"{settings.guide} --preset=frozen: {outcome(folder.reports[-1])}{trusted}")
        return guidance

    def _examples(self, data: Dataset) -> Dataset:
        network, cache_dir = self.settings.network, self.settings.data.cache_dir
        return as_features(data, network, cache_dir) if network.frozen else data

    def _train(self, step: Step, data: Dataset, folder: RunFolder, workers: Workers) -> None:
        devices = Devices(self.settings.devices, step.classifier.feature_type, workers)
        steps, variables = self._length.last_step(step.sizes.pool), step.variables()
        self._introduce(step, devices.describe(), steps)
        folder.record(devices.describe(), data.labeled, absolute_paths(self.settings.data))
        if folder.resume(variables):
            done, total = int(step.seen) / 1024, steps * self._length.batch / 1024
            headed("Resumed", f"{done:.1f} of {total:.0f} kimg were done")
        else:
            if steps and workers.chief and not self.settings.start.start_from:
                mention_finished(folder.path, folder.experiment)
            self.initialize(step, data)
        evaluate = Evaluator.of(step.classifier, data, uses_xla(self.settings.devices), workers)
        if not steps:
            _report_the_start(folder, evaluate, variables)
            return
        Loop(
            settings=self._length,
            total=steps,
            feed=self.feed(data),
            block=self.compile(step, data, devices),
            evaluate=evaluate,
            pseudo_labels=PseudoLabelReport(step.pseudo_labels, data, self.configuration.values),
            seen=step.seen,
            variables=variables,
            folder=folder,
            workers=workers,
        ).run()

    def _introduce(self, step: Step, devices: str, steps: int) -> None:
        settings, (labeled, unlabeled) = step.settings, step.batch_sizes
        size = sum(weight.shape.num_elements() for weight in step.classifier.weights.values())
        frozen = sum(math.prod(weight.shape) for weight in step.classifier.description.frozen)
        counts = f"{size:,} parameters" + f" and {frozen:,} frozen ones" * bool(frozen)
        headed("Network", f"{settings.classifier.network.arch}, {counts}, on {devices}")
        if not steps:
            return
        if settings.classifier.precision.precision == "auto":
            suggest_bfloat16(step.classifier.description)
        optimizer = settings.optimizer
        headed(
            "Schedule",
            f"{steps:,} steps of {labeled} labelled"
            + (f" and {unlabeled} unlabelled" if unlabeled else "")
            + f" images; {optimizer.optimizer}, {optimizer.lr_schedule} rate from {optimizer.lr}"
            + f"; {settings.augment.augment}" * step.classifier.form.is_image,
        )


def _report_the_start(folder: RunFolder, evaluate: Evaluator, variables: Variables) -> None:
    """All of a run that has no steps."""
    if not folder.reports:
        folder.report(0, scores := evaluate())
        say(f"accuracy: {describe(scores)}")
        folder.save(0, {name: variable.numpy() for name, variable in variables.items()}, {})
        folder.write_stats()


def evaluate_checkpoint(settings: RunSettings, checkpoint: str) -> dict[str, float]:
    """The accuracies of a checkpoint, or of a run folder's newest, by TensorBoard tag."""
    saved, seed = Checkpoint.find(checkpoint), settings.step.training.seed
    data = load_data(settings.data, seed, settings.sides)
    headed("Data", data.describe(semi_supervised=False))
    if (saved.classes, saved.shape) != (data.source.classes, data.shape):
        raise UserError(f"{saved.path} was trained on other classes or another image size.")
    own = settings.step.classifier.with_backbone(saved.backbone)
    classifier = build_classifier(own, data.shape, len(saved.classes), seed)
    keep_off_the_host(classifier)
    saved.restore(variables_in({"classifier": classifier}))
    return Evaluator.of(classifier, data, uses_xla(settings.devices), Workers())()


def method_name(method: type) -> str:
    """pi_model for PiModel in pi_model.py; the class's own name if its file is named otherwise."""
    stem = _file_of(method).stem
    return stem if stem.replace("_", "") == method.__name__.lower() else method.__name__


def _file_of(method: type) -> Path:
    return Path(getattr(sys.modules[method.__module__], "__file__", ""))
