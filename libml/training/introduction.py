"""What a run says about itself as it starts."""

import math

from libml.config.fields import as_flags
from libml.data.census import concerns, count_lines
from libml.data.dataset import Dataset
from libml.networks.precision import suggest_bfloat16
from libml.training.step.step import Step
from libml.utils.console import headed, say, warn


def introduce_data(data: Dataset, semi_supervised: bool, abstains: bool) -> None:
    """Its sizes and classes, and what in it would mislead."""
    headed("Data", data.describe(semi_supervised))
    say("\n".join(" " * 8 + line for line in count_lines(data)))
    for concern in concerns(data, abstains):
        warn(concern)


def introduce_training(step: Step, devices: str, steps: int) -> None:
    """The network and the schedule."""
    settings, (labeled, unlabeled) = step.settings, step.batch_sizes
    size = sum(weight.shape.num_elements() for weight in step.classifier.weights.values())
    frozen = sum(math.prod(weight.shape) for weight in step.classifier.description.frozen)
    counts = f"{size:,} parameters" + f" and {frozen:,} frozen ones" * bool(frozen)
    headed("Network", f"{settings.classifier.network.arch}, {counts}, on {devices}")
    if not steps:
        return
    if settings.classifier.precision.precision == "auto":
        suggest_bfloat16(step.classifier.description)
    optimizer = settings.optimizer.for_batch(labeled)
    headed(
        "Schedule",
        f"{steps:,} steps of {labeled} labelled"
        + (f" and {unlabeled} unlabelled" if unlabeled else "")
        + f" images; {optimizer.optimizer}, {optimizer.lr_schedule} rate from {optimizer.lr}"
        + f"; {settings.augment.augment}" * step.classifier.form.is_image
        + "".join(f"; {flag}" for flag in _for_uneven_classes(step)),
    )


def _for_uneven_classes(step: Step) -> list[str]:
    balance, imbalance = step.settings.training.balance_classes, step.settings.imbalance.imbalance
    every = {"balance_classes": balance, "imbalance": imbalance}
    return as_flags({name: value for name, value in every.items() if value and value != "no"})
