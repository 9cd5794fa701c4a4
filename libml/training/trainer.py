"""Builds what a method trains with: its data, its step, its starting values and its batches."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from libml.augment.own import own_views
from libml.backend.workers import join_workers
from libml.config.configuration import Configuration
from libml.config.methods import method_name
from libml.data.dataset import Dataset
from libml.data.feed import Feed, Share
from libml.data.loading import dataset_name, load_data
from libml.embeddings.outliers import OutlierDetector
from libml.networks.classifier import Classifier
from libml.store.checkpoints import Checkpoint
from libml.store.code_hash import Code
from libml.store.folder import RunFolder
from libml.training.defaults import is_uneven, settled
from libml.training.devices import Devices
from libml.training.guide import Guidance, Guide, as_learnt, guide_of
from libml.training.method import Configurable, configuration_of, schema_of
from libml.training.pools import Pools
from libml.training.settings import RunSettings
from libml.training.start import start, start_from
from libml.training.step.blocks import Block
from libml.training.step.step import Step
from libml.utils.console import headed
from libml.utils.errors import UserError

if TYPE_CHECKING:
    from libml.model import Model


class Trainer:
    """A model with its settings fixed as they are now."""

    def __init__(
        self, model: Model, run: Callable[..., RunFolder], data: Dataset | None = None
    ) -> None:
        """Refuses settings that cannot work.

        `run` trains a trainer in its folder, as a guide or a pre-training needs. A resumed run
        gives its `data`, which the settings otherwise name.
        """
        model.check()
        _refuse_idle_names(type(model))
        self.model, self.run, self._data, self.pools = model, run, data, Pools()
        self._configure(configuration := configuration_of(model))
        self.flags, settings = configuration.brief(), self.settings
        settings.check(type(model))
        self._seed, self._length = settings.step.training.seed, settings.step.length
        earlier, name = model.pretraining(), settings.start.guide
        self._first = self.beside(earlier) if earlier else None
        self.guide = Guide(self.beside(guide_of(model, name)), settings.start) if name else None
        if data is None:
            dataset_name(settings.data)
        settings.step.augment.check(model.views, configuration.schema.defaults()["augment"])

    def beside(self, model: Model) -> Trainer:
        """The trainer of another model on the same data."""
        sides = RunSettings.of(configuration_of(model).for_parts()).sides
        same_size = self.settings.data.image_size or sides == self.settings.sides
        return Trainer(model, self.run, self._data if same_size else None)

    def prerequisites(self) -> list[Trainer]:
        """Its guide and its pre-training, as far as it has them."""
        return [one for one in (self.guide and self.guide.trainer, self._first) if one]

    def images(self) -> Dataset:
        """The run's data. From here on, the settings that depend on it are decided."""
        data = self._data or load_data(self.settings.data, self._seed, self.settings.sides)
        self._settle(data)
        return data

    def examples(self, images: Dataset) -> Dataset:
        """The same as the step takes it: a frozen run has embeddings in place of images."""
        if not self.settings.network.frozen:
            return images
        return self.pools.of_features(images, self.settings, self.uses_the_pool())

    def load(self) -> Dataset:
        """Both at once."""
        return self.examples(self.images())

    def build(self, data: Dataset) -> Step:
        """A step with new variables, which the method then uses."""
        self._settle(data)
        return self._step(self.model, data)

    def initialize(
        self, step: Step, data: Dataset, guidance: Guidance | None = None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Give the variables the values that the run starts from. Returns what `start` does."""
        images, pool = data.source.train_images, data.in_order(data.unlabeled)
        classifier, chief = step.classifier, join_workers().chief
        classifier.calibrate(partial(step.augmenter.sample, images, pool, self._seed))
        guidance = guidance or (self.guide.guidance if self.guide else None)
        guessed = None
        if chief:
            guessed = start(self.model, classifier, data, self.settings, guidance, self.pools)
        if earlier := self.settings.start.start_from:
            if chief:
                start_from(earlier, classifier, data.source.classes)
        elif self._first:
            headed("First", "pre-training, as a run of its own")
            folder = self.run(self._first, wait=True)  # Several runs of a sweep may share it.
            if chief:
                classifier.start_from(Checkpoint.find(str(folder.path)).restore)
            headed("Then", f"{method_name(type(self.model))}, from those weights")
        step.imbalance.start(classifier)
        return guessed

    def feed(
        self, data: Dataset, guidance: Guidance | None = None, share: Share | None = None
    ) -> Feed:
        """The examples of each step."""
        sizes = self.settings.step.batch_sizes(self.model.views)
        if self.guide:
            data = (guidance or self.guide.guidance).applied_to(data)
        balanced = bool(self.settings.step.training.balance_classes)
        own = own_views(self.settings.step.augment, self.model.views, self._seed)
        return Feed(
            data, *sizes, self._seed, balanced, None if self.settings.network.frozen else own, share
        )

    def steps(self, data: Dataset) -> int:
        """Their number in the whole run."""
        return self._length.last_step(len(data.unlabeled))

    def uses_the_pool(self) -> bool:
        """Whether the method learns from unlabelled images."""
        return bool(self.model.views.unlabeled)

    def compile(self, step: Step, data: Dataset, devices: Devices) -> Block:
        """Blocks of the step on those devices. Each further one gets a copy of the method."""
        feed = partial(self.feed, data, None)
        return devices.block(step, lambda: self._step(copy.copy(self.model), data), feed)

    def finish(
        self, step: Step, data: Dataset, with_detector: bool, guidance: Guidance | None = None
    ) -> OutlierDetector | None:
        """What a guided or distilled run makes of its new embedding, after its last step."""
        if self.settings.network.frozen:
            return None
        if self.guide:
            return self.guide.finish(step.classifier, data, with_detector, guidance)
        if with_detector and join_workers().chief:
            pool = Pools().of(step.classifier, as_learnt(step.classifier, data, with_pool=True))
            return OutlierDetector.fit(pool, small=True)
        return None

    def fit_fold(self, data: Dataset, hidden: np.ndarray, pools: Pools) -> Classifier:
        """The whole training again, without those images' labels. Nothing of it is kept."""
        trainer, data = copy.copy(self), data.hiding(hidden)
        trainer.model, trainer.pools = copy.copy(self.model), pools
        guidance = self.guide.without(hidden) if self.guide else None
        trainer.initialize(step := trainer.build(data), data, guidance)
        if steps := self.steps(data):
            devices = Devices(self.settings.devices, step.classifier.feature_type, join_workers())
            block = trainer.compile(step, data, devices)
            feed = self.feed(data, guidance, devices.share)
            for first in range(0, steps, feed.capacity):
                block(feed.block(first, count := min(feed.capacity, steps - first)), count)
            self.finish(step, data, with_detector=False, guidance=guidance)
        return step.classifier

    def _step(self, model: Model, data: Dataset) -> Step:
        attach = Configurable._attach  # noqa: SLF001
        return Step(model, attach, self.settings.step, data, self.settings.devices.eager)

    def _configure(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self.settings = RunSettings.of(configuration.for_parts())

    def _settle(self, data: Dataset) -> None:
        uneven = is_uneven(np.bincount(data.source.train_labels[data.labeled]).tolist())
        self._configure(settled(self.configuration, data.name.name, uneven, self.uses_the_pool()))


def _refuse_idle_names(method: type[Model]) -> None:
    """A setting that is taken from the base model and then never used was meant for that."""
    if taken := schema_of(method).taken:
        for name in sorted(taken.keys() - Code(method).names):
            raise UserError(
                f"{taken[name].__name__} declares {name} as a setting of its own, and never uses "
                f"it. To change the base model's default, write `{name} = ...` with no annotation."
            )
