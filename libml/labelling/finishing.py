"""What a pile ends in, beside its tables: class folders, and a run."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from libml.data.class_folders import Labelled, check_target, copy_into, move_out
from libml.data.source import MODEL, PERSON
from libml.inference.distill import distill
from libml.labelling.imports.table_log import LABELS
from libml.labelling.measures import accuracy, goes_on, verdict
from libml.labelling.project import KEPT, ProjectDirectory
from libml.labelling.record.identities import first_ids
from libml.labelling.record.state import PileState
from libml.labelling.record.tag_state import TagState
from libml.labelling.session import LabellingSession
from libml.labelling.snapshot import Snapshot
from libml.labelling.tag_snapshot import TagSnapshot
from libml.model import Model
from libml.training.cross_validation import measured
from libml.training.method import load_method
from libml.training.run import trainer_of
from libml.utils.console import headed, muted, note
from libml.utils.errors import UserError

RUNS, REMOVED = "model", "removed"  # In the pile's folder.
_FEWEST_CHECKED = 30  # With fewer, one answer moves the estimate by over three points.


def labelled(session: LabellingSession, snapshot: Snapshot) -> list[Labelled]:
    """A row for each path."""
    labels, answered = snapshot.labels.tolist(), snapshot.answered.tolist()
    return [
        Labelled(path, snapshot.names[labels[image]], PERSON if answered[image] else MODEL)
        for path, image in session.images.paths(snapshot.state.drops_copies).items()
    ]


def copied(project: ProjectDirectory, session: LabellingSession, target: Path) -> None:
    """Copy the images into a subfolder of the target for each class."""
    check_target(target, [project.images])
    if isinstance(snapshot := session.snapshot(), TagSnapshot):
        paths = session.images.paths(snapshot.state.drops_copies)
        rows = snapshot.rows.copies(list(paths), paths.values())
    else:
        rows = labelled(session, snapshot)
    left = copy_into(target, rows, project.flags.get("cache_dir", ""))
    # Such a copy may be the last one of its picture, so it is not deleted. A folder outside the
    # pile's own may also hold the copies of other piles.
    had, is_own = (
        first_ids(session.record.events),
        target.resolve().parent == project.folder.resolve(),
    )
    if gone := [name for name, own in left.items() if is_own or own in had]:
        removed = beside_images(project, REMOVED)
        move_out(target, gone, removed)
        note(f"{len(gone):,} copies of files that have left the pile were moved to {removed}.")


def beside_images(project: ProjectDirectory, name: str) -> Path:
    """A folder for copies in the pile's folder, unless they would join its images there."""
    if project.folder.resolve().is_relative_to(project.images):
        return project.images.with_name(f"{project.images.name}_{name}")
    return project.folder / name


def can_train(state: PileState) -> bool:
    """Whether there is anything to tell apart."""
    if isinstance(state, TagState):
        return bool((state.marks[: state.size] == 1).any())
    return len(state.classes()) > 1


def trained(project: ProjectDirectory, session: LabellingSession, small: bool = False) -> Path:
    """The folder of `label_spreading --preset=frozen` on the pile's table, or of its student."""
    if small and project.tags:
        raise UserError("A small model gives an image one class, and this pile has tags.")
    if not can_train(state := session.state()):
        needed = "an image with a tag" if project.tags else "answers of at least two classes"
        raise UserError(f"A model needs {needed}.")
    session.write_tables(needed=True)
    flags = {name: project.flags[name] for name in (*KEPT, "cache_dir") if name in project.flags}
    model = load_method("label_spreading")(
        preset="frozen",
        dataset=str(project.folder / LABELS),
        train_dir=str(project.folder / RUNS),
        names={
            state.names[k]: state.described.get(k, "") for k in state.classes() if state.described
        },
        tags=project.tags,
        one_label=not project.tags,
        unlisted=False,
        skip_unreadable=True,
        cross_validate=False,  # The answers are no random sample.
        **flags,
    )
    model.train()
    assert model.folder
    if not project.tags:
        _estimate(model, model.folder, session)
    return distill(model.folder, {}) if small else model.folder


def _estimate(model: Model, folder: Path, session: LabellingSession) -> None:
    """Cross-validate the model, if the answers can stand for the whole pile.

    The model has asked about the hardest images. So each of those stands only for itself, and the
    random sample of a check for all the others.
    """
    snapshot, trainer = session.snapshot(), trainer_of(model)
    state, copies = snapshot.state, snapshot.copies
    weights = copies * snapshot.answered.astype(float)
    if not snapshot.answered.all():
        checks = [check for check in state.checks[-1:] if goes_on(check, snapshot)]
        drawn = [
            k for one in checks for k in one.sample() if k < state.size and snapshot.answered[k]
        ]
        if len(drawn) < _FEWEST_CHECKED:
            note("The model's accuracy on new images is not known, since the pile has no check.")
            return
        np.add.at(weights, drawn, copies[~snapshot.answered].sum() / len(drawn))
    with muted():
        source = trainer.images().source
    images = [session.images.find(source.place_of(file)) for file in source.files]
    if found := measured(trainer, (weights / session.images.copies)[images]):
        (found := replace(found, pile=verdict(snapshot, accuracy(snapshot)))).write(folder)
        headed("Labels", found.pile)
        headed("Estimate", str(found))
