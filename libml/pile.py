"""`Pile`: label a few images, and get labels for all, with an accuracy that you can state."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from libml.core.errors import UserError
from libml.data.class_names import class_name
from libml.data.tags import Label, parted
from libml.finishing import copied, labelled, trained
from libml.labelling import measures
from libml.labelling.opening import pile_reader, read_pile
from libml.labelling.place import Place

Given = str | os.PathLike[str]
Answers = Mapping[Any, Any]  # From paths to names, whole numbers or None.


class Pile:
    """Some images, and a folder that keeps what is said about them. Opening it again goes on."""

    def __init__(self, images: Given, folder: Given | None = None, **settings: Any) -> None:
        """`images` is a folder or any `--dataset`. The settings are flags, such as `image_size`."""
        self._place = Place(images, folder, settings)
        name, reader = pile_reader(self._place.flags, pool_needed=True, lenient=True)
        self._work = self._place.work(read_pile(name, reader, self._place.flags), reader)
        self.folder = self._place.folder
        self._asked, self._passed_over = list[int](), set[int]()

    def ask(self, count: int = 10) -> list[str]:
        """The images most worth an answer now. Those that you pass over come last from then on."""
        view = self._work.view(learn_all=True)
        self._asked = self._work.ask(_count(count), self._passed_over, view)
        return [self._work.images.first[image] for image in self._asked]

    def check(self, count: int = 130) -> list[str]:
        """A random sample of what the model has labelled. Answer for all, without its labels."""
        return [self._work.images.first[image] for image in self._work.check(_count(count))]

    def search(self, words: str, count: int = 20) -> list[str]:
        """The images that the words describe best, the best first. It needs SigLIP."""
        if not isinstance(words, str):
            raise UserError(f"Search with words, and not with {words!r}.")
        return [self._work.images.first[image] for image in self._work.search(words, _count(count))]

    def answer(self, answers: Answers) -> None:
        """Give images their classes, or None for no class. They are saved when this returns.

        With tags, a list has all of an image's, and a dict says True, False or None of some.
        """
        self._work.answer(found := self._found(answers))
        if found.keys() & self._asked:
            self._passed_over = self._passed_over.union(self._asked) - found.keys()
            self._asked = []
        self._work.write_tables()

    def classes(self) -> list[str]:
        """Those that are named or have answers, or else the tags."""
        return self._work.state().listed()

    def labels(self) -> list[dict[str, Any]]:
        """For each image: its `path`, `label`, `confidence` and `source`. Tags are a list."""
        view, read = self._work.view(), parted if self._place.tags else str
        images = self._work.images.paths(view.state.drops_copies).values()
        confidence = view.confidence[list(images)].tolist()
        return [
            {"path": path, "label": read(label), "confidence": chance, "source": source}
            for (path, label, source), chance in zip(
                labelled(self._work, view), confidence, strict=True
            )
        ]

    def probabilities(self) -> dict[str, dict[str, float]]:
        """For each path, those of each class and of "no class", or of each tag."""
        view = self._work.view()
        return {
            path: dict(zip(view.headings, view.probabilities[image].tolist(), strict=True))
            for path, image in self._work.images.paths(view.state.drops_copies).items()
        }

    def accuracy(self) -> measures.Accuracy:
        """The `estimate` of the percentage of right labels, and what it is `at_least`.

        The estimate is NaN unless a check covers the labels as they are now. With tags, a label is
        right only if every one of them is.
        """
        return measures.accuracy(self._work.view())

    def counts(self) -> dict[str, measures.Count]:
        """For each class, the `estimate` of its images, and the `low` and `high` of an interval."""
        return measures.counts(self._work.view())

    def rename(self, old: Any, new: Any) -> None:
        """Give a class a name that no other has."""
        self._work.rename(class_name(old), class_name(new), merge=False)
        self._work.write_tables()

    def merge(self, old: Any, into: Any) -> None:
        """Make a class's images those of another, or with None of no class."""
        self._work.rename(class_name(old), class_name(into), merge=True)
        self._work.write_tables()

    def split(self, old: Any, answers: Answers) -> None:
        """Divide a class, by examples of its parts."""
        self._work.split(class_name(old), self._found(answers))
        self._work.write_tables()

    def remove(self, old: Any) -> None:
        """Take back all the answers of a class."""
        self._work.remove(class_name(old))
        self._work.write_tables()

    def undo(self) -> bool:
        """Undo the last answer, import or change of classes. Returns whether there was one."""
        done = self._work.undo()
        self._work.write_tables()
        return bool(done)

    def redo(self) -> bool:
        """Undo the last `undo`. Returns whether there was one."""
        done = self._work.redo()
        self._work.write_tables()
        return bool(done)

    def copy_into(self, folder: Given) -> None:
        """Copy the images into a subfolder for each class."""
        copied(self._place, self._work, Path(folder).expanduser())

    def train(self) -> Path:
        """Train on the answers, and return the folder of the run, for `predict` and `export`."""
        return trained(self._place, self._work)

    def _found(self, answers: Answers) -> dict[int, Label]:
        if not isinstance(answers, Mapping):
            raise UserError("Answers are a dict from each image's path to its class.")
        found = dict[int, Label]()
        for path, label in answers.items():
            if not isinstance(path, str | os.PathLike):
                raise UserError(f"An answer is for an image's path, and not for {path!r}.")
            name = self._work.label_of(label)
            if (other := found.setdefault(self._work.images.find(path), name)) != name:
                was = "has other tags" if self._place.tags else f"is {other!r}"
                raise UserError(f"{path} is {label!r}, but a copy of the same file {was}.")
        return found


def _count(count: Any) -> int:
    if not hasattr(count, "__index__") or operator.index(count) < 0:
        raise UserError(f"The number of images must be a whole number, and not {count!r}.")
    return operator.index(count)
