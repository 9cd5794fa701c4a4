"""How long a run is, and when it reports and saves."""

import math
from typing import Annotated

from libml.config.fields import UNHASHED, InPlaceOf, Range
from libml.config.settings import Settings
from libml.utils.errors import UserError


class LengthSettings(Settings):
    """Length (1 kimg is 1024 labelled images)"""

    batch: Annotated[int, "Labelled images per step.", Range(1)] = 64
    uratio: Annotated[int, "Unlabelled images per labelled one in a step.", Range(1)] = 1
    train_kimg: Annotated[int, "Length of the run and of its schedules.", Range(0)] = 65536
    epochs: Annotated[
        float,
        "That length in passes over the unlabelled pool, in place of --train_kimg.",
        Range(0),
        InPlaceOf("train_kimg"),
    ] = 0.0
    stop_kimg: Annotated[
        int, "End here, with the schedules left part way. 0 goes to their end.", Range(0)
    ] = 0
    report_kimg: Annotated[int, "Period of evaluation.", Range(1)] = 64
    save_kimg: Annotated[int, "Period of checkpoints.", Range(1), UNHASHED] = 64
    save_minutes: Annotated[
        float, "Also save when the last checkpoint is this old.", Range(0), UNHASHED
    ] = 5.0

    def check(self, frozen: bool) -> None:
        """Refuse a run of no steps, unless the network is frozen: its last layer is then fitted."""
        if not (self.train_kimg or self.epochs or frozen):
            raise UserError("--train_kimg or --epochs must be above 0.")

    def length(self, pool: int) -> int:
        """Labelled images that the schedules span, with an unlabelled pool of that size."""
        return self.train_kimg * 1024 or math.ceil(self.epochs * pool / self.uratio)

    def last_step(self, pool: int) -> int:
        """The step at which the run ends."""
        length = self.length(pool)
        return self.steps(min(length, self.stop_kimg * 1024 or length))

    def steps(self, images: int) -> int:
        """The first step by which that many labelled images are seen."""
        return math.ceil(images / self.batch)

    def next_due(self, step: int, period_kimg: int) -> int:
        """The first step after `step` that ends a period."""
        period = period_kimg * 1024
        return self.steps((step * self.batch // period + 1) * period)
