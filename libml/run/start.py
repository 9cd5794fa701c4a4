"""What happens before a run's first step: pretrained weights, a method's guesses, and the head."""

from typing import Protocol

import numpy as np

from libml.core.console import warn
from libml.data.dataset import Dataset
from libml.networks.classifier import Classifier
from libml.run.pool import Pool
from libml.run.probe import fit_head, fit_head_to_guesses
from libml.step.step import Method


class Guessing(Method, Protocol):
    """What a run needs of a method."""

    def guess_pool(self, pool: Pool) -> np.ndarray | None: ...


def start(method: Guessing, classifier: Classifier, data: Dataset, frozen: bool) -> None:
    """A pretrained network's head is fitted to the guesses if there are any, else to the labels."""
    if body := classifier.description.pretrained:
        classifier.load_body(body())
    pretrained = frozen or body is not None  # A frozen run's network is the head alone.
    guesses = method.guess_pool(pool := Pool(classifier, data))
    if guesses is None:
        if pretrained:
            fit_head(classifier, data)
    elif pretrained:
        fit_head_to_guesses(classifier, pool, guesses)
    elif not classifier.description.own:
        warn("The guesses come from an untrained network, and are poor. Try --preset=frozen.")
