"""`Predictor`: a trained run's classes for images as a user has them in Python."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from libml.core.errors import explained
from libml.core.rows import UNLABELED
from libml.data.arrays import as_images
from libml.data.given import Pictures, items_of, picture_files
from libml.data.source import NO_CLASS
from libml.features.probabilities import sigmoid, softmax
from libml.store.records import one_run
from libml.store.saved_run import Outputs, SavedRun


class Predictor:
    """Opens a run folder's newest checkpoint, or the checkpoint at that path.

    Images are an array as in an .npz file; a picture's file, a folder or a table; or a list of
    those paths, of Pillow images or of arrays, of any sizes.
    """

    def __init__(self, run: str | os.PathLike[str], arch: str = "") -> None:
        """`arch` names the run's own network, if you have not trained with it on this machine."""
        self._run = SavedRun(one_run(Path(run).expanduser()), arch)
        self.classes = self._run.classes

    def predict(self, images: Any) -> np.ndarray:
        """Each image's class or "no class"; if all classes are numbers, a number or -1.

        With tags it is (images, tags), and true where an image has the tag.
        """
        if self._run.tags:
            return self._outputs(images).logits > 0
        numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self.classes)
        if self._run.checkpoint.rule and str(UNLABELED) in self.classes:
            numbers = False  # Or that class could not be told from none.
        names = np.array([*self.classes, UNLABELED if numbers else NO_CLASS])
        return names.astype(np.int64 if numbers else str)[self._outputs(images).predicted(-1)]

    def probabilities(self, images: Any) -> np.ndarray:
        """(images, classes). They sum to 1 for an image of no class too, but not for tags."""
        logits = self._outputs(images).logits
        return sigmoid(logits.astype(float)) if self._run.tags else softmax(logits)

    def embeddings(self, images: Any) -> np.ndarray:
        """What the last layer gets, (images, features)."""
        return self._outputs(images).embeddings

    @staticmethod
    def paths(images: str | os.PathLike[str]) -> list[str]:
        """The pictures of a folder or a table, in the order of the rows that the others return."""
        return picture_files(images)

    def _outputs(self, images: Any) -> Outputs:
        return Outputs.joined(self._run.of_images(self._pixels(images)))

    def _pixels(self, images: Any) -> Iterator[np.ndarray]:
        with explained("Cannot predict", ValueError):
            if not (items := items_of("images", images)):
                if self._is_one_image(array := np.asarray(images)):
                    raise ValueError(
                        f"images has the shape of one image, {array.shape}. Pass [image]."
                    )
                items = [*as_images("images", array)]
            (pictures := Pictures(items, self._run.sizing)).as_for_a_run(self._run.shape)
            yield from pictures.every(self._run.shape)

    def _is_one_image(self, array: np.ndarray) -> bool:
        """Three axes are grey images, but those are rarely 1, 3 or 4 pixels wide."""
        narrow = array.ndim == 3 and array.shape[-1] in (1, 3, 4)
        return narrow and array.shape[1:] != self._run.shape[:2]
