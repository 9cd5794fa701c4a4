"""The defaults that depend on the data: mirroring, and what is done about uneven classes."""

from collections.abc import Collection
from typing import Any

from libml.config.configuration import Configuration
from libml.training.settings import RunSettings

UNEVEN = 5  # Times as many labels in the largest class as in the smallest.


def is_uneven(counts: Collection[int]) -> bool:
    """From the number of labels in each class."""
    return any(counts) and max(counts) >= UNEVEN * min(filter(None, counts))


def settled(given: Configuration, dataset: str, uneven: bool, uses_pool: bool) -> Configuration:
    """With what is left open decided for the data of that name, as a run's folder records it."""
    settings = RunSettings.of(given.for_parts())
    step = settings.step
    found: dict[str, Any] = {"balance_classes": bool(step.training.balance_classes)}
    found["flip"] = step.augment.flips(dataset)
    if step.imbalance.imbalance == "auto":
        # A last layer that is fitted directly allows for the classes' sizes by itself.
        fitted = settings.start.guide and settings.start.refit
        needed = uneven and not fitted and (step.length.train_kimg or step.length.epochs)
        found |= {"imbalance": "no"} | (_remedy(settings, uses_pool) if needed else {})
    offered = given.schema.fields
    return given.with_base({k: v for k, v in found.items() if given.schema.base_flag(k) in offered})


def _remedy(settings: RunSettings, uses_pool: bool) -> dict[str, Any]:
    balance = settings.step.training.balance_classes
    if not uses_pool:
        return {} if balance else {"imbalance": "adjust"}
    # A second head would bypass the dropout, which is a frozen run's only noise.
    head = {} if settings.network.frozen else {"imbalance": "abc"}
    return head | {"balance_classes": balance is not False}
