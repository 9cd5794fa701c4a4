"""What happens before a run's first step: pretrained weights, a method's guesses, and the head."""

from typing import Any, Protocol

import numpy as np

from libml.core.console import warn
from libml.data.dataset import Dataset
from libml.networks.classifier import Classifier
from libml.run.guide import Guidance
from libml.run.pool import Pool
from libml.run.probe import fit_head, fit_head_to_guesses
from libml.step.step import Method


class Guessing(Method, Protocol):
    """What a run needs of a method."""

    def guess_pool(self, pool: Pool) -> np.ndarray | None: ...


def start(
    method: Guessing,
    classifier: Classifier,
    data: Dataset,
    frozen: bool,
    guidance: Guidance | None,
    found: dict[Any, Any],
) -> None:
    """A pretrained network's head is the guide's, or is fitted to the guesses or the labels."""
    if body := classifier.description.pretrained:
        classifier.load_body(body())
    pretrained = frozen or body is not None  # A frozen run's network is the head alone.
    guesses = method.guess_pool(
        pool := Pool.of(classifier, guidance.features if guidance else data, found)
    )
    if guidance:
        classifier.load_head(guidance.head)
    elif guesses is None:
        if pretrained:
            fit_head(classifier, data)
    elif pretrained:
        fit_head_to_guesses(classifier, pool, guesses)
    elif not classifier.description.own:
        warn("The guesses come from an untrained network, and are poor. Try --preset=frozen.")
