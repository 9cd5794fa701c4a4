"""What makes a run the one that it is, and finding the folder that holds it."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Callable, Collection
from pathlib import Path

from libml.augment.own import imported_function, own_functions
from libml.config.configuration import Configuration
from libml.config.imports import imported
from libml.config.methods import file_of, method_name, method_names
from libml.data.census import class_counts
from libml.data.dataset import Dataset
from libml.data.walk import JPEG
from libml.data.window import IntensityWindow
from libml.networks.weights import backbone_of, identity_of
from libml.store.checkpoints import saved_in
from libml.store.code_hash import Code
from libml.store.records import Experiment, StoredRun, is_run, runs_in
from libml.store.source_copy import Modules, import_name, imported_by
from libml.store.sources import (
    CODE,
    Fingerprint,
    Fingerprints,
    differing_sources,
    edits_among,
    named_sources,
)
from libml.training.method import Configurable, schema_of
from libml.training.trainer import Trainer
from libml.utils.console import note
from libml.utils.files import digest

_LENGTHS = {"--train_kimg", "--epochs", "--stop_kimg", "--report_kimg"}
_DATA = "the images, labels or groups"
Edits = Callable[[tuple[str, ...]], Fingerprints]


def modules_of(trainer: Trainer) -> Modules:
    """The files that define the method, its guide, network and augmentations, and their imports."""
    return imported_by(_roots(trainer))


def edits_from(roots: tuple[str, ...]) -> Fingerprints:
    """The edits of fewlabels' code that count for a run which is defined in those modules."""
    return edits_among(imported_by(roots))


def _roots(trainer: Trainer) -> tuple[str, ...]:
    models = [trainer.model, *(one.model for one in trainer.prerequisites())]
    roots = [kind.__module__ for model in models for kind in type(model).__mro__]
    if (network := trainer.settings.network).own_network():
        imported(network.arch, f"--arch={network.arch}")
        roots.append(network.arch.partition(":")[0])
    for path in own_functions(trainer.configuration.for_parts()):
        imported_function(path)
        roots.append(path.partition(":")[0])
    return tuple(roots)


def sources_of(trainer: Trainer, edits: Edits = edits_from) -> Fingerprints:
    """The code and the files that the run is made from, as they are now.

    Reading fewlabels' code takes most of the time, so many runs may share a cached `edits`.
    """
    code = {"method": Fingerprint(file_of(type(trainer.model)).name, _code_hash(trainer.model))}
    if name := trainer.settings.start.guide:
        code["guide"] = Fingerprint(name, _code_hash(trainer.prerequisites()[0].model))
    found = {kind: source for kind, source in code.items() if source.hash}
    found |= named_sources(trainer.configuration.for_parts())
    is_missing = not all(source.hash for kind, source in found.items() if kind in CODE)
    return found if is_missing else found | edits(_roots(trainer))


def _code_hash(model: Configurable) -> str:
    """The hash of the user's part of a method. What presets give is compared as settings."""
    schema = schema_of(type(model))
    ignored = {"presets", *(name for name, field in schema.fields.items() if not field.hashed)}
    defaults = [vars(owner).get("presets", {}).get("") for owner in type(model).__mro__]
    return Code(type(model), ignored, [model._others, list(filter(None, defaults))]).digest  # noqa: SLF001


def experiment_of(trainer: Trainer, data: Dataset, sources: Fingerprints) -> Experiment:
    """What the run's folder records."""
    method = type(trainer.model)
    return Experiment(
        method=method_name(method),
        defined_in=file_of(method).name,
        import_path=_import_path(method),
        dataset=str(data.name),
        data=data.source.digest,
        split=data.split_hash(),
        classes=data.source.classes,
        counts=class_counts(data),
        groups=data.held_out_groups(),
        pool=len(data.unlabeled),
        jpeg=any(name.lower().endswith(JPEG) for name in data.source.files),
        shape=data.shape,
        window=data.source.window._asdict(),
        backbone=backbone_of(trainer.settings.network),
        images=trainer.steps(data) * trainer.settings.step.length.batch,
        flags=trainer.flags,
        settings=dict(trainer.configuration.values),
        sources=sources,
    )


def _import_path(method: type) -> str:
    """Nothing for a class in a function or a notebook, or in a script that trains when imported."""
    module, name = import_name(method.__module__), method_name(method)
    if module == f"algorithms.{name}" and name in method_names():
        return name
    unguarded = (
        module and module != method.__module__ and b"__main__" not in file_of(method).read_bytes()
    )
    if not module or unguarded or "." in method.__qualname__:
        return ""
    return f"{module}:{method.__name__}"


def differences(stored: StoredRun, asked: Experiment, settings: Configuration) -> list[str]:
    """What sets two runs of one method apart: flags, kinds of source, and words for the rest."""
    found = [f"--{flag}" for flag in settings.differences(settings.schema.recall(stored.settings))]
    if (stored.data, stored.split) != (asked.data, asked.split):
        found.append(_DATA)
    if _conversion(stored) != _conversion(asked):
        found.append("the backbone or the bands")
    return found + differing_sources(stored.sources, asked.sources)


def _conversion(run: Experiment) -> list[str]:
    """What else decides the features of a new picture."""
    return [*identity_of(run.backbone), *IntensityWindow(**run.window).unusual()]


def folder_name(run: Experiment, settings: Configuration) -> str:
    """The name of a new run's folder. It is only a label, and may be changed."""
    sources = {kind: source.hash for kind, source in run.sources.items()}
    parts = run.method, run.data, run.split, settings.identity(), _conversion(run), sources
    return f"{run.dataset}_{run.method}_{digest(parts)[:10]}"


def find_folder(
    parent: Path, asked: Experiment, settings: Configuration, ignored: Collection[str] = ()
) -> Path:
    """The folder that holds the same run, but for the `ignored` differences, or else a new one."""
    usual = parent / folder_name(asked, settings)
    if is_run(usual) and not differences(StoredRun.read(usual), asked, settings):
        return usual
    others = [run for run in runs_in(parent) if run.method == asked.method]
    compared = [(run, differences(run, asked, settings)) for run in others]
    for run, found in compared:
        if set(found) <= set(ignored):
            return run.folder
    _mention_nearest([pair for pair in compared if pair[0].dataset == asked.dataset], asked)
    names = (usual.with_name(f"{usual.name}_{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([usual], names) if not is_run(name))


def _mention_nearest(compared: list[tuple[StoredRun, list[str]]], asked: Experiment) -> None:
    """Tell of a run that the user may have meant to go on with."""
    for run, found in sorted(compared, key=lambda pair: -len(pair[0].starts)):
        typed = {f"--{k}" for k, _ in run.flags.items() ^ asked.flags.items() if k in asked.flags}
        is_earlier = run.first_format < 3  # Today's defaults would need further flags.
        if not saved_in(run.folder / "tf") or not asked.images:
            continue
        if (typed if is_earlier else {one for one in found if one[:2] == "--"}) - _LENGTHS:
            continue
        names = [(run.sources | asked.sources).get(one, Fingerprint(one)).name for one in found]
        remedy = f"To go on with it: {shlex.join(['fewlabels', 'resume', str(run.folder)])}"
        if run.finished:
            remedy = f"To start from its weights, add {shlex.quote(f'--start_from={run.folder}')}."
        if "start_from" not in asked.sources:
            note(f"This run starts anew. One beside it differs in {', '.join(names)}. {remedy}")
        return
