"""What a pile ends in, beside its tables: class folders, and a run."""

from pathlib import Path

from libml.core.errors import UserError
from libml.data.class_folders import Labelled, check_target, copy_into
from libml.data.source import MODEL, PERSON
from libml.labelling.place import KEPT, Place
from libml.labelling.tables import LABELS
from libml.labelling.view import View
from libml.labelling.work import Work
from libml.model import load_method

RUNS = "model"  # In the pile's folder.


def labelled(work: Work, view: View) -> list[Labelled]:
    """A row for each path."""
    images, sources = work.images, (MODEL, PERSON)
    rows = (one[images.of_path].tolist() for one in (view.labels, view.answered))
    return [
        Labelled(path, view.state.names[label], sources[answered])
        for path, label, answered in zip(images.paths, *rows, strict=True)
    ]


def copied(place: Place, work: Work, target: Path) -> None:
    """Copy the images into a subfolder of the target for each class."""
    check_target(target, [place.images])
    copy_into(target, labelled(work, work.view()), place.flags.get("cache_dir", ""))


def trained(place: Place, work: Work) -> Path:
    """The folder of `label_spreading --preset=frozen` on the pile's table."""
    if len(work.state().classes()) < 2:
        raise UserError("A model needs answers of at least two classes.")
    work.write_tables(needed=True)
    flags = {name: place.flags[name] for name in (*KEPT, "cache_dir") if name in place.flags}
    model = load_method("label_spreading")(
        preset="frozen",
        dataset=str(place.folder / LABELS),
        train_dir=str(place.folder / RUNS),
        unlisted=False,
        skip_unreadable=True,
        cross_validate=False,  # The answers are no random sample.
        **flags,
    )
    model.train()
    assert model.folder
    return model.folder
