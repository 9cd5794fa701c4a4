"""`Predictor`: a trained run's classes for images as a user has them in Python."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.arrays import as_images
from libml.data.given import Pictures, items_of, picture_files
from libml.data.source import NO_CLASS
from libml.embeddings.probabilities import sigmoid, softmax
from libml.inference.files import warn_if_unlike
from libml.inference.known import KnownFeatures
from libml.inference.saved_run import Predictions, SavedRun
from libml.store.records import one_run
from libml.utils.errors import explained
from libml.utils.rows import UNLABELED


class Predictor:
    """A trained run, for new images.

    Its methods take `images` as an array like those of an .npz file; as a picture's file, a folder
    or a table; or as a list of such paths, of Pillow images or of arrays, of any sizes.

    Args:
        run: A run's folder, one of its checkpoints, or a `train_dir` for its latest run.
        arch: The run's own network as module:function, if you have not trained with it here.

    Example:
        >>> from fewlabels import Supervised
        >>> model = Supervised(preset="frozen", dataset="my_photos")
        >>> scores = model.train()
        >>> predictor = Predictor(model.folder)
        >>> predictor.classes
        ['cat', 'dog']
    """

    def __init__(self, run: str | os.PathLike[str], arch: str = "") -> None:
        self._run = SavedRun(one_run(Path(run).expanduser()), arch)
        self.classes = self._run.classes
        self._known = KnownFeatures(self._run) if self._run.network.frozen else None

    def predict(self, images: Any) -> np.ndarray:
        """Return the class of each of the `images`, or "no class".

        If all classes are numbers, those are returned, with -1 for no class. With tags, the result
        is (images, tags), and true where an image has the tag.

        Example:
            >>> predictor.predict(["my_photos/cat/0.png"]).tolist()
            ['cat']
        """
        if self._run.tags:
            return self._outputs(images).logits > 0
        numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self.classes)
        if self._run.checkpoint.detector and str(UNLABELED) in self.classes:
            numbers = False  # Or that class could not be told from none.
        names = np.array([*self.classes, UNLABELED if numbers else NO_CLASS])
        warn_if_unlike(self._run, (outputs := self._outputs(images)).embeddings)
        return names.astype(np.int64 if numbers else str)[outputs.predicted(-1)]

    def probabilities(self, images: Any) -> np.ndarray:
        """Return those of the `images`, (images, classes). But for tags, each row sums to 1.

        Example:
            >>> predictor.probabilities("my_photos/cat/0.png").shape
            (1, 2)
        """
        logits = self._outputs(images).logits
        return sigmoid(logits.astype(float)) if self._run.tags else softmax(logits)

    def embeddings(self, images: Any) -> np.ndarray:
        """Return what the last layer gets for the `images`, (images, features).

        Example:
            >>> len(predictor.embeddings(["my_photos/cat/0.png", "my_photos/dog/0.png"]))
            2
        """
        return self._outputs(images).embeddings

    @staticmethod
    def paths(images: str | os.PathLike[str]) -> list[str]:
        """Return the pictures of the folder or table `images`, in the order of the other results.

        Example:
            >>> predictor.paths("my_photos")[0]
            'my_photos/cat/0.png'
        """
        return picture_files(images)

    def _outputs(self, images: Any) -> Predictions:
        with explained("Cannot predict", ValueError):
            if not (items := items_of("images", images)):
                if self._is_one_image(array := np.asarray(images)):
                    raise ValueError(
                        f"images has the shape of one image, {array.shape}. Pass [image]."
                    )
                items = [*as_images("images", array)]
            (pictures := Pictures(items, self._run.sizing)).as_for_a_run(self._run.shape)
            if self._known:
                return self._run.of_features(self._known.of(pictures))
            return Predictions.joined(self._run.of_images(pictures.every(self._run.shape)))

    def _is_one_image(self, array: np.ndarray) -> bool:
        """Three axes are grey images, but those are rarely 1, 3 or 4 pixels wide."""
        narrow = array.ndim == 3 and array.shape[-1] in (1, 3, 4)
        return narrow and array.shape[1:] != self._run.shape[:2]
