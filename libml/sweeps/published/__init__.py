"""Published accuracies, and which of them a run reproduces.

A line of figures.csv has the flags of its recipe in runs/. It goes with the runs that have those
settings, whatever their split and seed. Runs that differ in length or in their copy of the data go
with it too, and are told apart in words. The flags are repeated because runs/ is not installed, and
a test keeps the two alike.
"""

import csv
import functools
import re
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from libml.config.flags import parse_flags
from libml.data.settings import DataSettings
from libml.data.tails import tail
from libml.model import Model
from libml.sweeps.results import Result
from libml.training.defaults import settled
from libml.training.method import configuration_of, load_method
from libml.training.step.length import LengthSettings
from libml.utils.console import muted

_FOLDER = Path(__file__).parent
_LENGTH = "train_kimg", "epochs", "stop_kimg", "report_kimg"
_IMAGES = {  # For training, for testing, and their side.
    "cifar10": (50_000, 10_000, 32),
    "cifar100": (50_000, 10_000, 32),
    "imagenet2012": (1_281_167, 0, 224),  # It is scored on its validation images.
    "mnist": (60_000, 10_000, 28),
    "stl10": (105_000, 8_000, 96),
    "svhn": (604_388, 26_032, 32),
    "svhn_noextra": (73_257, 26_032, 32),
}


@dataclass(frozen=True)
class Figure:
    """Accuracy in percent."""

    source: str
    method: str
    dataset: str  # Without the split's seed.
    flags: str
    accuracy: float
    std: float | None
    second_hand: bool  # Taken from someone's copy or summary of the source.

    @property
    def measure(self) -> str:
        """The score of ours that it may be compared with."""
        return sources()[self.source]["measure"]

    @property
    def part(self) -> str:
        """The images that it is of."""
        return sources()[self.source].get("part", "test")

    @property
    def further(self) -> dict[str, float]:
        """Any other scores that its source gives for the same run."""
        return sources()[self.source].get("further", {}).get(self.method, {})

    @functools.cached_property
    def recipe(self) -> Model:
        """The method with the figure's settings."""
        method = load_method(self.method)
        with muted():
            return method(**parse_flags(method.fields(), shlex.split(self.flags)))

    def departures(self, run: Result) -> list[str]:
        """What keeps a run that goes with this figure from being comparable with it."""
        name, *_, valid = re.split("[@-]", self.dataset)
        recipe, (train, test, side) = self.recipe, _IMAGES[name]
        pool, data = train - int(valid), DataSettings.of(recipe.settings())
        if data.long_tail:  # Only CIFAR has such figures, and its name ends in its classes.
            pool = int(tail(data.pool_most, data.long_tail, int(name.removeprefix("cifar"))).sum())
        period = run.settings["report_kimg"] != recipe.settings()["report_kimg"]
        found = {"other report period": period and self.measure != "last01"}
        if run.extent:
            length = LengthSettings.of(recipe.settings())
            images = length.last_step(pool) * length.batch
            found |= {
                "JPEG": run.extent.jpeg,
                "resized": run.settings.get("image_size", 0) not in (0, side),
                "other data": (run.extent.pool, run.extent.test) != (pool, test),
                "shortened": run.extent.images < images,
                "lengthened": run.extent.images > images,
            }
        return [words for words, holds in found.items() if holds]


@functools.cache
def sources() -> dict[str, dict[str, Any]]:
    """Each source's `title`, its `protocol` in words, and the `measure` that this comes to."""
    return tomllib.loads((_FOLDER / "sources.toml").read_text(encoding="utf-8"))


@functools.cache
def figures() -> list[Figure]:
    """All of them. The file has error rates, as the sources do."""
    with (_FOLDER / "figures.csv").open(encoding="utf-8", newline="") as file:
        return [
            Figure(
                source=row["source"],
                method=row["method"],
                dataset=row["dataset"],
                flags=row["flags"],
                accuracy=round(100 - float(row["error"]), 2),
                std=float(row["std"]) if row["std"] else None,
                second_hand=row["second_hand"] == "yes",
            )
            for row in csv.DictReader(file)
        ]


def figure_for(run: Result) -> Figure | None:
    """The figure that the run's recipe has, if it is one of ours with such a recipe."""
    if run.shown is None or run.sources:
        return None
    wanted = run.method, run.dataset.replace("_jpeg", "")
    near = (figure for figure in figures() if (figure.method, figure.dataset) == wanted)
    return next((figure for figure in near if _follows(run, figure.recipe)), None)


def _follows(run: Result, recipe: Model) -> bool:
    """No paper has a remedy for uneven labels that its flags do not name."""
    name = re.split("[@-]", run.dataset)[0]
    wanted = settled(configuration_of(recipe), name, uneven=False, uses_pool=True)
    return wanted.differences(run.settings).keys() <= {*_LENGTH, "fit"}
