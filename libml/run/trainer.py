"""Takes a method through a whole run, from the data to the results."""

from __future__ import annotations

import copy
import dataclasses
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from libml.core.configuration import Configuration
from libml.core.console import headed, muted, say, warn
from libml.core.fields import as_flags
from libml.core.hardware import hardware_concerns
from libml.core.methods import file_of, method_name
from libml.core.state import Variables
from libml.data.census import class_counts
from libml.data.dataset import Dataset
from libml.data.feed import Feed
from libml.data.loading import absolute_paths, dataset_name, load_data
from libml.data.source import CHECK
from libml.data.walk import JPEG
from libml.distribute.devices import Devices, uses_xla
from libml.distribute.workers import Workers, join_workers
from libml.features.no_class import Rule
from libml.networks.classifier import Classifier
from libml.networks.trust import probe, vouch_for
from libml.networks.weights import backbone_of, refuse_further_parts, remember_place
from libml.run.defaults import is_uneven, settled
from libml.run.earlier import earlier_run, mention_finished, start_from
from libml.run.evaluation import Evaluator, outcome, summed_up
from libml.run.guide import Guidance, Guide
from libml.run.introduction import introduce_data, introduce_training
from libml.run.loop import Loop
from libml.run.pools import Pools
from libml.run.pseudo_labels import PseudoLabelReport
from libml.run.settings import RunSettings
from libml.run.start import Guessing, start
from libml.run.tagging import scored_parts
from libml.step.blocks import CompiledBlock
from libml.step.step import Attach, Step
from libml.store.checkpoints import Checkpoint
from libml.store.folder import Experiment, RunFolder
from libml.store.seen_images import SeenImages
from libml.store.seen_labels import record_labeled_images
from libml.store.sources import Source, Sources, found_sources, hash_of


class Trainer:
    """One run. Its settings are fixed when it is made."""

    def __init__(
        self,
        method: Guessing,
        attach: Attach,
        configuration: Configuration,
        first: Callable[[], Trainer] | None,
        guide: Callable[[str], Trainer],
        code: Callable[[], Sources],
    ) -> None:
        """Refuses settings that cannot work.

        `first` gives the pre-training, if there is one, and `guide` a method's frozen run. `code`
        gives the user's part of the method and its guide.
        """
        self._method, self._attach, self._first = method, attach, first
        self._given, self._code = configuration, code
        self._configure(configuration)
        settings = self.settings
        self._seed, self._length = settings.step.training.seed, settings.step.length
        self._length.check(settings.network.frozen)
        settings.data.sizing(())
        settings.step.check()
        settings.start.check(settings.network)
        name = settings.start.guide
        self._guide = Guide(guide(name), settings.start) if name else None
        self.pools = Pools()
        dataset_name(settings.data)
        settings.step.augment.check(method.views, configuration.schema.defaults()["augment"])

    def run(
        self, wait: bool = False, conclude: Callable[[Dataset, Path], None] | None = None
    ) -> RunFolder:
        """Train, or resume, to the end. If another process has the run, `wait` for it or refuse.

        `conclude` gets the data and the folder, and may add to the result.
        """
        workers = join_workers()
        with muted(when=not workers.chief), workers.watched():
            folder, data = self._folder(self.images(), workers)
            experiment = folder.experiment
            headed("Method", shlex.join([experiment.method, *as_flags(experiment.flags)]))
            introduce_data(data, self.uses_the_pool(), self.settings.data.abstain)
            if folder.finished():
                headed("Finished", "by an earlier start; --rerun=NAME trains it again")
            else:
                for concern in hardware_concerns():  # Before the first op, which they may break.
                    warn(concern)
                step = self.build(data := self._examples(images := data))
                with folder.claimed(wait):
                    if workers.chief:
                        record_labeled_images(folder.path, images, self.settings.start.start_from)
                    self._train(step, data, folder, workers)
            workers.gather([0])  # None leaves while the chief writes.
            headed("Result", outcome(folder.reports[-1]))
            if conclude:
                conclude(data, folder.path)
            headed("Folder", str(folder.path))
        return folder

    def images(self) -> Dataset:
        """The run's data. From here on, the settings that depend on it are decided."""
        self._settle(data := load_data(self.settings.data, self._seed, self.settings.sides))
        return data

    def load(self) -> Dataset:
        """The same as the step takes it."""
        return self._examples(self.images())

    def build(self, data: Dataset) -> Step:
        """A step with new variables, which the method then uses."""
        self._settle(data)
        return Step(self._method, self._attach, self.settings.step, data)

    def initialize(
        self, step: Step, data: Dataset, guidance: Guidance | None = None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Give the variables the values that the run starts from. Returns what `start` does."""
        images, pool = data.source.train_images, data.in_order(data.unlabeled)
        classifier, chief = step.classifier, join_workers().chief
        classifier.calibrate(partial(step.augmenter.sample, images, pool, self._seed))
        guidance = guidance or (self._guide.guidance if self._guide else None)
        guessed = None
        if chief:
            guessed = start(self._method, classifier, data, self.settings, guidance, self.pools)
        if earlier := self.settings.start.start_from:
            if chief:
                start_from(earlier, classifier, data.source.classes)
        elif self._first:
            headed("First", "pre-training, as a run of its own")
            folder = self._first().run(wait=True)  # Several runs of a sweep may share it.
            if chief:
                classifier.start_from(Checkpoint.find(str(folder.path)).restore)
            headed("Then", f"{method_name(type(self._method))}, from those weights")
        step.imbalance.start(classifier)
        return guessed

    def feed(self, data: Dataset, guidance: Guidance | None = None) -> Feed:
        """The examples of each step."""
        sizes = self.settings.step.batch_sizes(self._method.views)
        if self._guide:
            data = (guidance or self._guide.guidance).applied_to(data)
        return Feed(data, *sizes, self._seed, bool(self.settings.step.training.balance_classes))

    def steps(self, data: Dataset) -> int:
        """In the whole run."""
        return self._length.last_step(len(data.unlabeled))

    def uses_the_pool(self) -> bool:
        """Whether the method learns from unlabelled images."""
        return bool(self._method.views.unlabeled)

    def rehearse(self, data: Dataset, hidden: np.ndarray, pools: Pools) -> Classifier:
        """The whole training again, without those images' labels. Nothing of it is kept."""
        trainer, data = copy.copy(self), data.hiding(hidden)
        trainer._method, trainer.pools = copy.copy(self._method), pools  # noqa: SLF001
        guidance = self._guide.without(hidden) if self._guide else None
        trainer.initialize(step := trainer.build(data), data, guidance)
        if steps := self.steps(data):
            devices = Devices(self.settings.devices, step.classifier.feature_type, join_workers())
            feed, block = self.feed(data, guidance), trainer.compile(step, data, devices)
            for first in range(0, steps, feed.capacity):
                block(feed.block(first, count := min(feed.capacity, steps - first)), count)
            self._finish(step, data, with_rule=False, guidance=guidance)
        return step.classifier

    def compile(self, step: Step, data: Dataset, devices: Devices) -> CompiledBlock:
        """Blocks of the step on those devices. Each further one gets a copy of the method."""

        def another() -> Step:
            return Step(copy.copy(self._method), self._attach, self.settings.step, data)

        return devices.block(step, another, self.feed(data).block(0, 1))

    def sources(self) -> Sources:
        """The user's code and files that the run is made from, as they are now."""
        return found_sources(self._code(), self.configuration.for_parts())

    def experiment(self, data: Dataset) -> Experiment:
        """What the run's folder records, and is named by. Only the chief reads the sources."""
        workers = join_workers()
        sources = workers.from_chief(self.sources() if workers.chief else {})
        return Experiment(
            method=method_name(type(self._method)),
            defined_in=file_of(type(self._method)).name,
            dataset=str(data.name),
            data=data.source.digest,
            classes=data.source.classes,
            counts=class_counts(data),
            pool=len(data.unlabeled),
            jpeg=any(name.lower().endswith(JPEG) for name in data.source.files),
            shape=data.shape,
            split=data.split_hash(),
            changed=self.configuration.identity(),
            flags=self._given.brief(),
            images=self.steps(data) * self._length.batch,
            backbone=backbone_of(self.settings.network),
            levels=data.source.levels._asdict(),
            sources={kind: Source(*source) for kind, source in sources.items()},
        )

    def _configure(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self.settings = RunSettings.of(configuration.for_parts())

    def _settle(self, data: Dataset) -> None:
        uneven = is_uneven(np.bincount(data.source.train_labels[data.labeled]).tolist())
        self._configure(settled(self.configuration, data.name.name, uneven, self.uses_the_pool()))

    def _folder(self, data: Dataset, workers: Workers) -> tuple[RunFolder, Dataset]:
        """The run's own, or the same run's from before its name changed, and its data."""
        new, settings = self.experiment(data), self.settings
        load = partial(load_data, seed=self._seed, sides=settings.sides)
        name, former = workers.from_chief(
            earlier_run(settings.folder.parent(), new, self.configuration, load)
            if workers.chief
            else ()
        )
        if former:
            self._given, own = (
                dataclasses.replace(one, values={**one.values, **former})
                for one in (self._given, self.configuration)
            )
            self._configure(own)
            if self.settings.data.reading != settings.data.reading:
                data = load(self.settings.data)
            new = self.experiment(data)
        folder = RunFolder(settings.folder, self.configuration, new, workers, name)
        if workers.chief and not folder.path.exists():
            for kind in (kind for kind, source in new.sources.items() if not source.hash):
                hash_of(kind, self.configuration.for_parts())  # It says what is missing.
            refuse_further_parts(settings.network)
        vouch_for(settings.network)
        remember_place(new.backbone)
        return folder, data

    def _finish(
        self, step: Step, data: Dataset, with_rule: bool, guidance: Guidance | None = None
    ) -> Rule | None:
        """What a guided run makes of the features that it has learnt. Only the chief has a rule."""
        if not self._guide or self.settings.network.frozen:
            return None
        return self._guide.finish(step.classifier, data, with_rule, guidance)

    def _examples(self, data: Dataset) -> Dataset:
        frozen = self.settings.network.frozen
        return self.pools.of_features(data, self.settings, self.uses_the_pool()) if frozen else data

    def _train(self, step: Step, data: Dataset, folder: RunFolder, workers: Workers) -> None:
        devices = Devices(self.settings.devices, step.classifier.feature_type, workers)
        steps, variables = self.steps(data), step.variables()
        introduce_training(step, devices.describe(), steps)
        folder.probe = partial(probe, step.classifier)
        # A promise rests on a sample for checking, so that must have no say.
        folder.keeps_best = bool(steps) and not data.source.marks.get(CHECK)
        folder.record(devices.describe(), data.labeled, absolute_paths(self.settings.data))
        if folder.resume(variables):
            done, total = int(step.seen) / 1024, steps * self._length.batch / 1024
            headed("Resumed", f"{done:.1f} of {total:.0f} kimg were done")
        else:
            if steps and workers.chief and not self.settings.start.start_from:
                mention_finished(folder.path, folder.experiment)
            guessed = self.initialize(step, data)
            if workers.chief:  # Guesses from before any steps say little about the end.
                SeenImages.of(data, self.uses_the_pool(), None if steps else guessed).write(
                    folder.path
                )
            abstains = self.settings.data.abstain and not data.source.tagged
            if abstains and self.settings.network.frozen:
                pool = partial(self.pools.of, step.classifier, data)
                folder.share_rule(Rule.fit(pool().as_if_labeled()) if workers.chief else None)
        if data.source.tagged:
            scores = partial(scored_parts, step.classifier, data, folder.path)
            _report_the_start(folder, scores, variables)
            return
        xla = uses_xla(self.settings.devices)
        evaluate = Evaluator.of(step.classifier, data, xla, workers, lambda: folder.rule)

        def finish() -> None:
            rule = self._finish(step, data, self.settings.data.abstain)
            folder.share_rule(rule or folder.rule)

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
            finish=finish,
        ).run()


def _report_the_start(
    folder: RunFolder, evaluate: Callable[[], dict[str, float]], variables: Variables
) -> None:
    """All of a run that has no steps."""
    if not folder.reports:
        folder.report(0, scores := evaluate())
        say(summed_up(scores))
        folder.save(0, {name: variable.numpy() for name, variable in variables.items()}, {})
        folder.write_stats()
