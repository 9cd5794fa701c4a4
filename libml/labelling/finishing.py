"""What a pile ends in, beside its tables: class folders, and a run."""

from pathlib import Path

from libml.data.class_folders import Labelled, check_target, copy_into, move_out
from libml.data.source import MODEL, PERSON
from libml.labelling.imports.table_log import LABELS
from libml.labelling.project import KEPT, ProjectDirectory
from libml.labelling.record.identities import first_ids
from libml.labelling.record.state import PileState
from libml.labelling.record.tag_state import TagState
from libml.labelling.session import LabellingSession
from libml.labelling.snapshot import Snapshot
from libml.labelling.tag_snapshot import TagSnapshot
from libml.training.method import load_method
from libml.utils.console import note
from libml.utils.errors import UserError

RUNS, REMOVED = "model", "removed"  # In the pile's folder.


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


def trained(project: ProjectDirectory, session: LabellingSession) -> Path:
    """The folder of `label_spreading --preset=frozen` on the pile's table."""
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
    return model.folder
