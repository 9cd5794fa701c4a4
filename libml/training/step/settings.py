"""The settings that a step is built from."""

from dataclasses import dataclass
from typing import Annotated

from libml.augment.views import AugmentSettings, Views
from libml.config.fields import Range
from libml.config.settings import Group, Settings
from libml.networks.classifier import ClassifierSettings
from libml.training.step.averages import AverageSettings
from libml.training.step.imbalance import ImbalanceSettings
from libml.training.step.length import LengthSettings
from libml.training.step.optimizers import OptimizerSettings
from libml.training.step.ramps import RampSettings
from libml.training.step.rotation import RotationSettings
from libml.utils.errors import UserError


class TrainingSettings(Settings):
    """Training"""

    seed: Annotated[int, "Seeds everything but the labelled split.", Range(0, 2**32 - 1)] = 0
    smoothing: Annotated[
        float, "Share of each true label spread over all classes.", Range(0, 1)
    ] = 0.0
    balance_classes: Annotated[
        bool | None,
        "Draw labelled images from all classes equally often. By default --imbalance=auto chooses.",
    ] = None


@dataclass(frozen=True)
class StepSettings(Group):
    """Each part of the step gets its own member."""

    training: TrainingSettings
    augment: AugmentSettings
    classifier: ClassifierSettings
    length: LengthSettings
    ramp: RampSettings
    optimizer: OptimizerSettings
    averages: AverageSettings
    imbalance: ImbalanceSettings
    rotation: RotationSettings

    def check(self) -> None:
        """Refuse what cannot work, before any data is fetched."""
        self.classifier.check()
        if self.optimizer.uses_muon() and self.classifier.network.pretrained():
            raise UserError("--muon rescales kernels, which ruins pretrained ones. Pass --nomuon.")

    def batch_sizes(self, views: Views) -> tuple[int, int]:
        """The labelled and the unlabelled examples in a step of a method with these views."""
        return self.length.batch, self.length.batch * self.length.uratio * bool(views.unlabeled)
