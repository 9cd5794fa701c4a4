"""What a pile ends in, beside its tables: class folders, and a run."""

from pathlib import Path

from libml.core.console import note
from libml.core.errors import UserError
from libml.data.class_folders import Labelled, check_target, copy_into, move_out
from libml.data.source import MODEL, PERSON
from libml.labelling.identities import first_ids
from libml.labelling.place import KEPT, Place
from libml.labelling.state import State
from libml.labelling.tag_state import TagState
from libml.labelling.tag_view import TagView
from libml.labelling.view import View
from libml.labelling.work import Work
from libml.labelling.written import LABELS
from libml.model import load_method

RUNS, REMOVED = "model", "removed"  # In the pile's folder.


def labelled(work: Work, view: View) -> list[Labelled]:
    """A row for each path."""
    labels, answered = view.labels.tolist(), view.answered.tolist()
    return [
        Labelled(path, view.names[labels[image]], PERSON if answered[image] else MODEL)
        for path, image in work.images.paths(view.state.drops_copies).items()
    ]


def copied(place: Place, work: Work, target: Path) -> None:
    """Copy the images into a subfolder of the target for each class."""
    check_target(target, [place.images])
    if isinstance(view := work.view(), TagView):
        paths = work.images.paths(view.state.drops_copies)
        rows = view.rows.copies(list(paths), paths.values())
    else:
        rows = labelled(work, view)
    left = copy_into(target, rows, place.flags.get("cache_dir", ""))
    # Such a copy may be the last one of its picture, so it is not deleted. A folder outside the
    # pile's own may also hold the copies of other piles.
    had, is_own = first_ids(work.record.events), target.resolve().parent == place.folder.resolve()
    if gone := [name for name, own in left.items() if is_own or own in had]:
        removed = beside_images(place, REMOVED)
        move_out(target, gone, removed)
        note(f"{len(gone):,} copies of files that have left the pile were moved to {removed}.")


def beside_images(place: Place, name: str) -> Path:
    """A folder for copies in the pile's folder, unless they would join its images there."""
    if place.folder.resolve().is_relative_to(place.images):
        return place.images.with_name(f"{place.images.name}_{name}")
    return place.folder / name


def can_train(state: State) -> bool:
    """Whether there is anything to tell apart."""
    if isinstance(state, TagState):
        return bool((state.marks[: state.size] == 1).any())
    return len(state.classes()) > 1


def trained(place: Place, work: Work) -> Path:
    """The folder of `label_spreading --preset=frozen` on the pile's table."""
    if not can_train(state := work.state()):
        needed = "an image with a tag" if place.tags else "answers of at least two classes"
        raise UserError(f"A model needs {needed}.")
    work.write_tables(needed=True)
    flags = {name: place.flags[name] for name in (*KEPT, "cache_dir") if name in place.flags}
    model = load_method("label_spreading")(
        preset="frozen",
        dataset=str(place.folder / LABELS),
        train_dir=str(place.folder / RUNS),
        names={
            state.names[k]: state.described.get(k, "") for k in state.classes() if state.described
        },
        tags=place.tags,
        one_label=not place.tags,
        unlisted=False,
        skip_unreadable=True,
        cross_validate=False,  # The answers are no random sample.
        **flags,
    )
    model.train()
    assert model.folder
    return model.folder
