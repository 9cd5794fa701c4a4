"""The settings that a run is made from."""

from __future__ import annotations

from dataclasses import dataclass

from libml.core.presets import PresetSettings
from libml.core.settings import Group
from libml.data.loading import DataSettings
from libml.distribute.devices import DeviceSettings
from libml.networks.settings import NetworkSettings
from libml.run.estimate import EstimateSettings
from libml.run.folder import FolderSettings
from libml.run.guide import StartSettings
from libml.step.settings import StepSettings


@dataclass(frozen=True)
class RunSettings(Group):
    """All the settings of the base model."""

    data: DataSettings
    step: StepSettings
    start: StartSettings
    folder: FolderSettings
    estimate: EstimateSettings
    devices: DeviceSettings
    preset: PresetSettings

    @property
    def network(self) -> NetworkSettings:
        """The architecture."""
        return self.step.classifier.network

    @property
    def sides(self) -> tuple[int, ...]:
        """The image sides that suit it."""
        return self.network.sides()
