"""Takes a trainer through a whole run in its folder, and tells the user how it goes."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from libml.backend.hardware import hardware_concerns
from libml.backend.variables import Variables
from libml.backend.workers import Workers, join_workers
from libml.config.fields import as_flags
from libml.data.dataset import Dataset
from libml.data.loading import absolute_paths
from libml.data.source import CHECK
from libml.embeddings.outliers import OutlierDetector
from libml.networks.trust import probe, vouch_for
from libml.networks.weights import refuse_further_parts, remember_place
from libml.store.folder import RunFolder
from libml.store.records import Experiment, StoredRun, is_run, mark_as_latest
from libml.store.seen_images import TrainingImages
from libml.store.seen_labels import record_labeled_images
from libml.store.source_copy import write_copies
from libml.store.sources import Fingerprint, edited_modules, hash_of
from libml.training.cross_validation import estimate
from libml.training.devices import Devices, uses_xla
from libml.training.evaluation import Evaluator, outcome, shown, summed_up
from libml.training.identity import experiment_of, find_folder, folder_name, modules_of, sources_of
from libml.training.introduction import introduce_data, introduce_training
from libml.training.loop import Loop
from libml.training.pseudo_labels import PseudoLabelReport
from libml.training.step.step import Step
from libml.training.tag_evaluation import scored_parts
from libml.training.trainer import Trainer
from libml.utils.console import headed, muted, say, warn
from libml.utils.errors import UserError

if TYPE_CHECKING:
    from libml.model import Model


class Control(NamedTuple):
    """How the caller follows this start of a run, and ends it."""

    pause_kimg: int = 0
    on_report: Callable[[dict[str, float]], Any] | None = None  # It pauses by returning True.
    drive: Callable[[Loop], None] = methodcaller("run")  # A dry run takes only a few steps.
    is_kept: bool = True  # Whether the folder stays, and so is worth naming.


def trainer_of(model: Model, data: Dataset | None = None) -> Trainer:
    """The model's trainer. Raises UserError if its settings are wrong."""
    return Trainer(model, train_run, data)


def train_run(
    trainer: Trainer,
    asked: bool = False,
    wait: bool = False,
    ignored: Collection[str] = (),
    stored: tuple[Path, Experiment] | None = None,
    control: Control = Control(),  # noqa: B008
) -> RunFolder:
    """Train, or resume, to the end or to the pause.

    The run is the `stored` one, or else one that is the same but for the `ignored` differences, or
    a new one. If another process has it, `wait` for that or refuse. A run that the user has `asked`
    for gets its estimate, and is from then on the latest.
    """
    workers, settings = join_workers(), trainer.settings
    with muted(when=not workers.chief), workers.watched():
        parent = settings.folder.parent()
        data = trainer.images()
        folder = RunFolder(*(stored or _found(trainer, data, parent, ignored, workers)), workers)
        vouch_for(settings.network)
        remember_place(folder.experiment.backbone)
        headed("Method", shlex.join([folder.experiment.method, *as_flags(folder.experiment.flags)]))
        introduce_data(data, trainer.uses_the_pool(), settings.data.abstain)
        if folder.finished():
            headed("Finished", "by an earlier start; --rerun=NAME trains it again")
        else:
            for concern in hardware_concerns():  # Before the first op, which they may break.
                warn(concern)
            step = trainer.build(examples := trainer.examples(data))
            with folder.claimed(wait):
                devices = Devices(settings.devices, step.classifier.feature_type, workers)
                _record(trainer, data, folder, devices, workers)
                _train(trainer, step, examples, folder, devices, control)
        workers.gather([0])  # None leaves while the chief writes.
        if folder.reports and folder.reports[-1]["images"] >= folder.experiment.images:
            headed(
                "Result", outcome(folder.experiment, folder.reports[-1], settings.folder.hide_test)
            )
            if asked:
                estimate(trainer, data, folder.path)
            if asked and workers.chief:
                mark_as_latest(folder.path)
        if control.is_kept:
            headed("Folder", str(folder.path))
    return folder


def _found(
    trainer: Trainer, data: Dataset, parent: Path, ignored: Collection[str], workers: Workers
) -> tuple[Path, Experiment]:
    """The run's folder and its experiment. Only the chief reads the sources and the folders."""
    sources = workers.from_chief(sources_of(trainer) if workers.chief else {})
    sources = {kind: Fingerprint(*source) for kind, source in sources.items()}
    asked, configuration = experiment_of(trainer, data, sources), trainer.configuration
    name = folder_name(asked, configuration)
    if workers.from_chief(name) != name:
        raise UserError("This worker has other settings or other data than the chief.")
    if workers.chief:
        name = (path := find_folder(parent, asked, configuration, ignored)).name
        if not is_run(path):
            for kind in (kind for kind, source in sources.items() if not source.hash):
                hash_of(kind, configuration.for_parts())  # It says what is missing.
            refuse_further_parts(trainer.settings.network)
    return parent / workers.from_chief(name), asked


def _record(
    trainer: Trainer, images: Dataset, folder: RunFolder, devices: Devices, workers: Workers
) -> None:
    if workers.chief:
        modules = modules_of(trainer)
        write_copies(folder.path, modules | edited_modules(modules))
        start = trainer.settings.start
        record_labeled_images(
            folder.path, images, list(filter(None, [start.start_from, start.learn_from]))
        )
    folder.record(devices.describe(), images, absolute_paths(trainer.settings.data))
    if trainer.guide:
        is_earlier = workers.chief and StoredRun.read(folder.path).first_format < 4
        trainer.guide.takes_earlier = workers.from_chief(is_earlier)


def _train(
    trainer: Trainer,
    step: Step,
    data: Dataset,
    folder: RunFolder,
    devices: Devices,
    control: Control,
) -> None:
    settings, workers = trainer.settings, join_workers()
    steps, variables, length = trainer.steps(data), step.variables(), settings.step.length
    introduce_training(step, devices.describe(), steps)
    folder.probe = partial(probe, step.classifier)
    # A promise rests on a sample for checking, so that must have no say.
    folder.keeps_best = bool(steps) and not data.source.marks.get(CHECK)
    if folder.resume(variables):
        done, total = int(step.seen) / 1024, steps * length.batch / 1024
        headed("Resumed", f"{done:.1f} of {total:.0f} kimg were done")
    else:
        guessed = trainer.initialize(step, data)
        if workers.chief:  # Guesses from before any steps say little about the end.
            seen = TrainingImages.of(data, trainer.uses_the_pool(), None if steps else guessed)
            seen.write(folder.path)
        if settings.data.abstain and settings.network.frozen and not data.source.tagged:
            pool = trainer.pools.of(step.classifier, data) if workers.chief else None
            folder.share_detector(OutlierDetector.fit(pool.as_if_labeled()) if pool else None)
    hide_test, xla = settings.folder.hide_test, uses_xla(settings.devices)

    def on_report() -> bool:
        report = shown(folder.reports[-1], hide_test)
        answer = control.on_report(report) if control.on_report and workers.chief else None
        return isinstance(answer, bool | np.bool_) and bool(
            answer
        )  # A tracker may return a handle.

    if data.source.tagged:
        scores = partial(scored_parts, step.classifier, data, folder.path)
        _report_the_start(folder, scores, variables, hide_test, on_report)
        return
    evaluate = Evaluator.of(step.classifier, data, xla, workers, lambda: folder.detector)
    if not steps:
        _report_the_start(folder, evaluate, variables, hide_test, on_report)
        return

    def finish() -> None:
        folder.share_detector(trainer.finish(step, data, settings.data.abstain) or folder.detector)

    block = trainer.compile(step, data, devices)
    loop = Loop(
        settings=length,
        total=steps,
        pause=length.steps(1024 * control.pause_kimg) or steps,
        feed=trainer.feed(data, share=devices.share),
        block=block,
        evaluate=evaluate,
        pseudo_labels=PseudoLabelReport(step.pseudo_labels, data, trainer.configuration.values),
        seen=step.seen,
        variables=variables,
        folder=folder,
        workers=workers,
        finish=finish,
        hide_test=hide_test,
        on_report=on_report,
    )
    control.drive(loop)


def _report_the_start(
    folder: RunFolder,
    evaluate: Callable[[], dict[str, float]],
    variables: Variables,
    hide_test: bool,
    on_report: Callable[[], bool],
) -> None:
    """All of a run that has no steps."""
    if not folder.reports:
        folder.report(0, scores := evaluate())
        say(summed_up(shown(scores, hide_test)))
        folder.save(0, {name: variable.numpy() for name, variable in variables.items()}, {})
        folder.write_stats()
        on_report()
