"""Whether a stored run's own network may be imported, and is still the one that was trained."""

from __future__ import annotations

import numpy as np

from libml.config.imports import origin
from libml.networks.classifier import Classifier
from libml.networks.settings import NetworkSettings
from libml.utils.errors import UserError
from libml.utils.receipts import keep, kept

_TOLERANCE = 0.02  # Of the largest logit. Devices round differently, most of all in 16 bits.
_trained_here: list[list[str]] = []  # For a process whose cache cannot be written.


def vouch_for(network: NetworkSettings) -> None:
    """The user has named it for training, so any run may import it from the same place."""
    if network.own_network():
        _trained_here.append(key := [network.arch, *origin(network.arch)])
        keep("network", key)


def agreed(stored: NetworkSettings, arch: str) -> NetworkSettings:
    """The network to open a run with. `arch` is what the user has named for it, if anything."""
    named = NetworkSettings.of(vars(stored) | {"arch": arch or stored.arch})
    if named.arch != stored.arch and not (stored.own_network() and named.own_network()):
        raise UserError(f"The run has --arch={stored.arch}, not {arch}.")
    if stored.own_network() and not arch:
        key = [stored.arch, *origin(stored.arch)]
        if key not in _trained_here and kept("network", key) is None:
            raise UserError(
                f"This run's network is code, {stored.arch}, which you have not trained with here. "
                f"If you trust it, pass --arch={stored.arch} to run it."
            )
    return named


def probe(classifier: Classifier) -> np.ndarray | None:
    """A user's network's logits for some made-up images, unless it is random even in inference."""
    if not classifier.description.own:
        return None
    generator = np.random.RandomState(0)  # Its numbers are the same in every NumPy.
    images = generator.uniform(-1, 1, (4, *classifier.form.shape))
    images[2:] = np.sort(images[2:], axis=1)  # Smooth ones too.
    first, again = (classifier(np.float32(images), ema=True).logits.numpy() for _ in range(2))
    return first if _close(first, again) else None


def refuse_if_edited(classifier: Classifier, recorded: np.ndarray | None, arch: str) -> None:
    """The classifier has the weights of the checkpoint that `recorded` is from."""
    if recorded is not None and not (
        (now := probe(classifier)) is not None and _close(recorded, now)
    ):
        raise UserError(
            f"{arch} no longer computes what it did when this run was trained. Put its code back "
            "as it was, name a copy of that with --arch, or train again."
        )


def _close(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.abs(first - second).max() <= _TOLERANCE * np.abs(first).max() + 1e-5)
