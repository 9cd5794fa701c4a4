"""The settings that a run is made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from libml.config.fields import BY_CONTENTS, FROZEN_OR_GUIDED, UNHASHED, OnlyWith, Otherwise, Range
from libml.config.methods import method_name
from libml.config.presets import PresetSettings
from libml.config.settings import Group, Settings, in_force
from libml.data.settings import DataSettings
from libml.networks.settings import NetworkSettings
from libml.store.folder import FolderSettings
from libml.training.devices import DeviceSettings
from libml.training.step.settings import StepSettings
from libml.utils.errors import UserError

FOLDS = 5
MOST_UNASKED = 20_000  # Images. With more, the folds take minutes.


class StartSettings(Settings):
    """Start"""

    start_from: Annotated[
        str,
        "A run's folder or checkpoint, whose averaged weights this run starts from.",
        BY_CONTENTS,
    ] = ""
    learn_from: Annotated[
        str, "For distill: the run whose guesses and embeddings are learnt.", BY_CONTENTS
    ] = ""
    guide: Annotated[
        str, "A method to run first, with --preset=frozen. Its last layer starts this run's."
    ] = ""
    trust: Annotated[
        float,
        "The share of the guide's guesses for each class, surest first, that count as labels.",
        Range(0, 1),
        OnlyWith("guide"),
    ] = 0.4
    refit: Annotated[
        bool,
        "At the end, let the guide fit the last layer again, on the features that were learnt.",
        OnlyWith("guide"),
    ] = True
    self_train: Annotated[
        int,
        "Further fits of a last layer that is fitted to guesses, each to the last fit's own.",
        Range(0, 100),
        FROZEN_OR_GUIDED,
        OnlyWith("class_sizes", ("found",)),
        OnlyWith("tags", (False,)),
    ] = 0
    fall_back: Annotated[
        bool,
        "End on the guide's model if that is the better one, by the validation images or else by "
        "how well the published features suit the classes.",
        OnlyWith("guide"),
        Otherwise(False),
    ] = True

    def check(self, network: NetworkSettings) -> None:
        """Refuse a network that has no features to guide with."""
        if self.guide and not network.pretrained():
            raise UserError(f"--guide needs a pretrained network, not --arch={network.arch}.")


class EstimateSettings(Settings):
    """General"""

    cross_validate: Annotated[
        bool | None,
        f"Estimate the accuracy by training {FOLDS} more times, and the baseline as often. On by "
        f"default for a run with no steps, no held-out images and up to {MOST_UNASKED:,} images.",
        UNHASHED,
    ] = None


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

    def check(self, method: type) -> None:
        """Refuse settings that do not go together, or not with that method."""
        self._check_labels(method)
        if self.start.learn_from and "Distill" not in (kind.__name__ for kind in method.__mro__):
            raise UserError(
                f"{method_name(method)} cannot use --learn_from. See `fewlabels distill`."
            )
        if self.data.stream and (self.network.frozen or self.start.guide):
            raise UserError("--frozen and --guide keep each image's features, so cannot --stream.")
        self.step.length.check(self.network.frozen)
        self.data.sizing(())
        self.step.check()
        self.start.check(self.network)

    def _check_labels(self, method: type) -> None:
        """Names and tags shape a last layer that is fitted at once, from a method's guesses."""
        data, length, start = self.data, self.step.length, self.start
        if data.names and data.tags:
            raise UserError("--names is for one class an image. With --tags, the table has them.")
        for flag in filter(vars(data).get, ("names", "tags")):
            works = f"`fewlabels train label_spreading --preset=frozen --{flag}`"
            hook = "guess_pool" if flag == "names" else "guess_tags"
            if sum(hook in vars(owner) for owner in method.__mro__) < 2:  # Only the base has it.
                raise UserError(f"{method_name(method)} cannot use --{flag}. {works} can.")
            if not self.network.frozen or length.train_kimg or length.epochs:
                raise UserError(f"--{flag} takes frozen features and no steps, as in {works}.")
            others = {"class_sizes": data.class_sizes == "equal", "guide": start.guide}
            others |= {"start_from": start.start_from, "long_tail": data.long_tail}
            others |= {"corrupt_labels": data.tags and data.corrupt_labels}
            for other in filter(others.get, others):
                raise UserError(f"--{flag} does not go with that --{other}.")

    @property
    def network(self) -> NetworkSettings:
        """The architecture."""
        return self.step.classifier.network

    @property
    def normalizes_turns(self) -> bool:
        """Whether a last layer that is fitted directly allows for turned images."""
        turn = in_force((augment := self.step.augment).fields(), vars(augment)).get("turn", False)
        return turn and self.data.class_sizes != "equal"

    @property
    def sides(self) -> tuple[int, ...]:
        """The image sides that suit it."""
        return self.network.sides()
