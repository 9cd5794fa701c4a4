"""`Pile`: label a few images, and get labels for all, with an accuracy that you can state."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from libml.data.class_names import class_name
from libml.data.tags import Label, parted
from libml.labelling import measures
from libml.labelling.finishing import copied, labelled, trained
from libml.labelling.opening import pile_importer, read_pile
from libml.labelling.project import ProjectDirectory
from libml.utils.errors import UserError

PathLike = str | os.PathLike[str]
Labels = Mapping[Any, Any]  # From paths to names, whole numbers or None.


class Pile:
    """Some images to label, and a folder that keeps the answers. Opening it again goes on.

    A mistake raises `UserError`, and changes nothing. The examples of the methods follow this one.

    Args:
        images: A folder, or whatever `--dataset` takes.
        folder: Where the answers and the results go. By default it is IMAGES_labels.
        settings: The flags of `fewlabels label`, such as `image_size`.

    Example:
        >>> pile = Pile("my_photos", folder="my_labels")
    """

    def __init__(self, images: PathLike, folder: PathLike | None = None, **settings: Any) -> None:
        self._project = ProjectDirectory(images, folder, settings)
        name, importer = pile_importer(self._project.flags, pool_needed=True, lenient=True)
        self._session = self._project.session(
            read_pile(name, importer, self._project.flags), importer
        )
        self.folder = self._project.folder
        self._asked, self._passed_over = list[int](), set[int]()

    def ask(self, count: int = 10) -> list[str]:
        """Return the paths of the `count` images that are most worth an answer now.

        Those that you pass over come last from then on.

        Example:
            >>> paths = pile.ask(10)
        """
        snapshot = self._session.snapshot(learn_all=True)
        self._asked = self._session.ask(_count(count), self._passed_over, snapshot)
        return [self._session.images.first[image] for image in self._asked]

    def answer(self, answers: Labels) -> None:
        """Save `answers`, a dict from each image's path to its class, or to None for no class.

        With tags, a list has all of an image's, and a dict says True, False or None of some.

        Example:
            >>> pile.answer({path: Path(path).parent.name for path in paths})
        """
        self._session.answer(found := self._found(answers))
        if found.keys() & self._asked:
            self._passed_over = self._passed_over.union(self._asked) - found.keys()
            self._asked = []
        self._session.write_tables()

    def check(self, count: int = 130) -> list[str]:
        """Return the paths of the next `count` images of a random sample, for `accuracy`.

        Answer for all of them, without looking at the model's labels.

        Example:
            >>> pile.answer({path: Path(path).parent.name for path in pile.check(20)})
        """
        return [self._session.images.first[image] for image in self._session.check(_count(count))]

    def search(self, words: str, count: int = 20) -> list[str]:
        """Return the paths of the `count` images that the `words` describe best. It needs SigLIP.

        Example:
            >>> len(pile.search("a sleeping cat", count=5))
            5
        """
        if not isinstance(words, str):
            raise UserError(f"Search with words, and not with {words!r}.")
        return [
            self._session.images.first[image]
            for image in self._session.search(words, _count(count))
        ]

    def classes(self) -> list[str]:
        """Return the names of the classes that are named or have answers, or else of the tags.

        Example:
            >>> sorted(pile.classes())
            ['cat', 'dog']
        """
        return self._session.state().listed()

    def labels(self) -> list[dict[str, Any]]:
        """Return a dict for each image, like a row of labels.csv. With tags, a label is a list.

        Example:
            >>> list(pile.labels()[0])
            ['path', 'label', 'confidence', 'source']
        """
        snapshot, read = self._session.snapshot(), parted if self._project.tags else str
        images = self._session.images.paths(snapshot.state.drops_copies).values()
        confidence = snapshot.confidence[list(images)].tolist()
        return [
            {"path": path, "label": read(label), "confidence": chance, "source": source}
            for (path, label, source), chance in zip(
                labelled(self._session, snapshot), confidence, strict=True
            )
        ]

    def probabilities(self) -> dict[str, dict[str, float]]:
        """Return for each path the probability of each class and of "no class", or of each tag.

        Example:
            >>> sorted(pile.probabilities()[paths[0]])
            ['cat', 'dog', 'no class']
        """
        snapshot = self._session.snapshot()
        return {
            path: dict(zip(snapshot.headings, snapshot.probabilities[image].tolist(), strict=True))
            for path, image in self._session.images.paths(snapshot.state.drops_copies).items()
        }

    def accuracy(self) -> measures.Accuracy:
        """Return the `estimate` of the percentage of right labels, and what it is `at_least`.

        The estimate is NaN unless a check covers the labels as they are now. With tags, a label is
        right only if every one of them is.

        Example:
            >>> estimate, at_least = pile.accuracy()
        """
        return measures.accuracy(self._session.snapshot())

    def counts(self) -> dict[str, measures.Count]:
        """Return for each class the `estimate` of its images, and a 95% interval around it.

        Example:
            >>> estimate, low, high = pile.counts()["cat"]
        """
        return measures.counts(self._session.snapshot())

    def rename(self, old: Any, new: Any) -> None:
        """Give the class `old` the name `new`, which no other class may have.

        Example:
            >>> pile.rename("dog", "hound")
        """
        self._session.rename(class_name(old), class_name(new), merge=False)
        self._session.write_tables()

    def merge(self, old: Any, into: Any) -> None:
        """Make the images of the class `old` those of the class `into`, or with None of no class.

        Example:
            >>> pile.merge("hound", into="cat")
        """
        self._session.rename(class_name(old), class_name(into), merge=True)
        self._session.write_tables()

    def split(self, old: Any, answers: Labels) -> None:
        """Divide the class `old`, by `answers` that are examples of its parts.

        Example:
            >>> pile.split("cat", {paths[0]: "tabby", paths[1]: "black"})
        """
        self._session.split(class_name(old), self._found(answers))
        self._session.write_tables()

    def remove(self, old: Any) -> None:
        """Take back all the answers of the class `old`.

        Example:
            >>> pile.remove("tabby")
        """
        self._session.remove(class_name(old))
        self._session.write_tables()

    def undo(self) -> bool:
        """Undo the last answer, import or change of classes, and return whether there was one.

        Example:
            >>> pile.undo()
            True
        """
        done = self._session.undo()
        self._session.write_tables()
        return bool(done)

    def redo(self) -> bool:
        """Undo the last `undo`, and return whether there was one.

        Example:
            >>> pile.redo(), pile.undo()
            (True, True)
        """
        done = self._session.redo()
        self._session.write_tables()
        return bool(done)

    def copy_into(self, folder: PathLike) -> None:
        """Copy the images into a subfolder of `folder` for each class.

        Example:
            >>> pile.copy_into("sorted_photos")
        """
        copied(self._project, self._session, Path(folder).expanduser())

    def train(self, small: bool = False) -> Path:
        """Train on the answers, and return the folder of the run, for `predict` and `export`.

        With `small`, it is a small, fast network, as from `fewlabels distill`. That takes minutes.

        Example:
            >>> pile.train().parent.name
            'model'
        """
        return trained(self._project, self._session, small)

    def _found(self, answers: Labels) -> dict[int, Label]:
        if not isinstance(answers, Mapping):
            raise UserError("Answers are a dict from each image's path to its class.")
        found = dict[int, Label]()
        for path, label in answers.items():
            if not isinstance(path, str | os.PathLike):
                raise UserError(f"An answer is for an image's path, and not for {path!r}.")
            name = self._session.label_of(label)
            if (other := found.setdefault(self._session.images.find(path), name)) != name:
                was = "has other tags" if self._project.tags else f"is {other!r}"
                raise UserError(f"{path} is {label!r}, but a copy of the same file {was}.")
        return found


def _count(count: Any) -> int:
    if not hasattr(count, "__index__") or operator.index(count) < 0:
        raise UserError(f"The number of images must be a whole number, and not {count!r}.")
    return operator.index(count)
