"""`--learn_from`: what a trained run makes of another run's training images."""

import numpy as np

from libml.data.dataset import Dataset
from libml.embeddings.pool import Pool
from libml.embeddings.probabilities import softmax
from libml.embeddings.space import EmbeddingSpace
from libml.inference.saved_run import SavedRun
from libml.utils.errors import UserError
from libml.utils.rows import UNLABELED


def taught_by(run: str, data: Dataset, pool: Pool) -> tuple[np.ndarray, EmbeddingSpace]:
    """The pool's class probabilities, and its space by the run's embeddings.

    A label is certain, and an image of no class has all classes equal.
    """
    teacher = SavedRun(run)
    if (teacher.classes, teacher.shape) != (data.source.classes, data.shape) or teacher.tags:
        raise UserError(
            f"{run} has other classes than this data, or images of another size. `fewlabels "
            "distill` takes the run's own data."
        )
    outputs = teacher.of_rows(data.source, pool.index, teacher.cache_dir)
    guesses = softmax(outputs.logits)
    guesses[outputs.no_class | pool.marked] = 1 / pool.classes
    known = pool.labels != UNLABELED
    guesses[known] = pool.labels[known, None] == np.arange(pool.classes)
    rows, layer_groups = np.arange(len(guesses)), teacher.network.layer_groups()
    return guesses, EmbeddingSpace(lambda: outputs.embeddings, rows, layer_groups)
