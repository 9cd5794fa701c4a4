"""What a pile ends in, beside its tables: class folders, and a run."""

from pathlib import Path

from libml.core.errors import UserError
from libml.data.class_folders import Labelled, check_target, copy_into
from libml.data.source import MODEL, PERSON
from libml.labelling.place import KEPT, Place
from libml.labelling.state import State
from libml.labelling.tables import LABELS
from libml.labelling.tag_state import TagState
from libml.labelling.tag_view import TagView
from libml.labelling.view import View
from libml.labelling.work import Work
from libml.model import load_method

RUNS = "model"  # In the pile's folder.


def labelled(work: Work, view: View) -> list[Labelled]:
    """A row for each path."""
    images, sources = work.images, (MODEL, PERSON)
    rows = (one[images.of_path].tolist() for one in (view.labels, view.answered))
    return [
        Labelled(path, view.names[label], sources[answered])
        for path, label, answered in zip(images.paths, *rows, strict=True)
    ]


def copied(place: Place, work: Work, target: Path) -> None:
    """Copy the images into a subfolder of the target for each class."""
    check_target(target, [place.images])
    if isinstance(view := work.view(), TagView):
        rows = view.rows.copies(work.images.paths, work.images.of_path)
    else:
        rows = labelled(work, view)
    copy_into(target, rows, place.flags.get("cache_dir", ""))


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
