"""Sweep files: common flags and grids in TOML, read into a list of checked runs."""

import contextlib
import functools
import itertools
import math
import os
import shlex
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from libml.config.fields import as_flags
from libml.config.flags import parse_flags
from libml.config.methods import method_name
from libml.config.settings import base_values
from libml.data.loading import dataset_name, find_importer
from libml.data.settings import DataSettings
from libml.store.folder import ARITHMETIC
from libml.sweeps.results import NOT_RUN, Part, Result
from libml.training.defaults import settled
from libml.training.identity import Edits, edits_from, sources_of
from libml.training.method import load_method, schema_of
from libml.training.run import trainer_of
from libml.training.settings import RunSettings
from libml.training.trainer import Trainer
from libml.utils.console import muted
from libml.utils.errors import UserError, explained
from libml.utils.files import digest

_MOST_RUNS, _MOST_BYTES = 10_000, 1 << 20
_SPLIT = "{split}"

Table = dict[str, Any]


@dataclass(frozen=True)
class PlannedRun:
    """A method and the settings that it is given."""

    method: str
    settings: Table
    varied: tuple[str, ...] = ()  # Those of ARITHMETIC in which the sweep has it more than once.

    def command(self) -> str:
        """The line that trains it from a shell."""
        return shlex.join(["fewlabels", "train", self.method, *as_flags(self.settings)])

    def process(self) -> list[str]:
        """The same for this Python. -P keeps the current folder off its import path.

        That folder may be the original's checkout, which has a libml too.
        """
        start = sys.executable, "-P", "-m", "fewlabels", "train", self.method
        return [*start, *as_flags(self.settings)]

    def train_dir(self) -> Path:
        """The folder that its own is in."""
        return Path(self.settings["train_dir"]).expanduser()

    @functools.cached_property
    def trainer(self) -> Trainer:
        """For reading its settings. Raises UserError if they are wrong."""
        with muted():  # Each run prints its own notes.
            return trainer_of(load_method(self.method)(**self.settings))

    def planned(self, uneven: bool = False, edits: Edits = edits_from) -> Result:
        """What a table knows of it before it starts, if its labels turn out `uneven` or not."""
        trainer = self.trainer
        method, configuration = type(trainer.model), trainer.configuration
        values = base_values(configuration.for_parts())
        name = dataset_name(data := DataSettings.of(values))
        with contextlib.suppress(UserError):  # Missing data may be why it has not run.
            name = find_importer(data)[0]
        settings = settled(configuration, name.name, uneven, trainer.uses_the_pool()).identity()
        settings |= {key: values[key] for key in ("image_size", "names", "tags", *self.varied)}
        known: Table = {"method": method_name(method), "seed": settings.pop("seed"), "data": ""}
        known |= {"settings": settings, "sources": sources_of(trainer, edits), "scores": {}}
        return Result.of(str(name), trainer.flags, values, status=NOT_RUN, **known)


def part_shown(runs: Sequence[PlannedRun]) -> Part:
    """The images whose accuracy is printed for a sweep."""
    hidden = any(base_values(run.settings).get("hide_test") for run in runs)
    return "validation" if hidden else "test"


def read_sweep(path: Path, flags: Sequence[str]) -> list[PlannedRun]:
    """Each run once, in the file's order. `flags` take the place of the file's values."""
    common, grids = _tables(path)
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > _MOST_RUNS:
        raise UserError(f"{path} has {count:,} runs, and a sweep may have {_MOST_RUNS:,}.")
    base = {"train_dir": str(Path("experiments", path.stem))}
    twins: dict[str, dict[tuple[Any, ...], PlannedRun]] = {}  # Runs that would share a folder.
    order = []
    typed = functools.cache(lambda name: parse_flags(load_method(name).fields(), flags))
    for point in _points(grids):
        try:
            with muted():
                identity, arithmetic, run = _checked([base, common, point], typed)
        except UserError as error:
            place = ", ".join(f"{name} = {value!r}" for name, value in point.items())
            raise UserError(f"{path}, at {place or '[flags]'}: {error}") from error
        twins.setdefault(identity, {}).setdefault(arithmetic, run)
        order.append((identity, arithmetic))
    return [_kept_apart(twins[identity], key) for identity, key in dict.fromkeys(order)]


def _kept_apart(twins: dict[tuple[Any, ...], PlannedRun], key: tuple[Any, ...]) -> PlannedRun:
    """A folder's name ignores ARITHMETIC, so each of the twins after the first gets a subfolder."""
    run, own = twins[key], dict(zip(ARITHMETIC, key, strict=True))
    varied = tuple(name for i, name in enumerate(ARITHMETIC) if len({k[i] for k in twins}) > 1)
    if key == next(iter(twins)):
        return PlannedRun(run.method, run.settings, varied) if varied else run
    folder = Path(run.settings.get("rerun", ""), "_".join(f"{name}={own[name]}" for name in varied))
    return PlannedRun(run.method, run.settings | {"rerun": str(folder)}, varied)


def _tables(path: Path) -> tuple[Table, list[dict[str, list[Any]]]]:
    """[flags], and each grid with all its values as lists."""
    with explained(f"Cannot read {path} as TOML in UTF-8", ValueError, RecursionError):
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise UserError(f"{path} is over 1 MB, the limit for a sweep file.")
        document = tomllib.loads(text)
    common, grids = document.pop("flags", {}), document.pop("grid", {})
    grids = grids if isinstance(grids, list) and grids else [grids]
    if document or not all(isinstance(table, dict) for table in [common, *grids]):
        found = f", and has {', '.join(document)}" if document else ""
        raise UserError(f"{path} may only have the tables [flags] and [grid] or [[grid]]{found}.")
    for name, value in common.items():
        if isinstance(value, list):
            raise UserError(f"{path}: {name} is a list, so it belongs in [grid], not in [flags].")
    for name, value in itertools.chain.from_iterable(grid.items() for grid in grids):
        if value == []:
            raise UserError(f"{path}: the list of {name} is empty.")
    return common, [{k: v if isinstance(v, list) else [v] for k, v in g.items()} for g in grids]


def _points(grids: list[dict[str, list[Any]]]) -> Iterator[Table]:
    for grid in grids:
        for values in itertools.product(*grid.values()):
            yield dict(zip(grid, values, strict=True))


def _checked(
    layers: list[Table], typed: Callable[[str], Table]
) -> tuple[str, tuple[Any, ...], PlannedRun]:
    """The run that the layers give, after its identity and ARITHMETIC.

    Later layers win, and the flags that were `typed` for its method win over all.
    """
    name = next((layer["method"] for layer in reversed(layers) if "method" in layer), None)
    if name is None:
        raise UserError('No method is named. Add one, such as method = "fixmatch", to [grid].')
    method, settings = load_method(name), Table()
    for layer in [*layers, typed(name)]:
        for pair in schema_of(method).alternatives():
            if layer.keys() & pair:
                settings = {key: value for key, value in settings.items() if key not in pair}
        settings |= layer
    del settings["method"]
    _fill_in_split(settings)
    for key, value in settings.items():
        if isinstance(value, str):
            _check_argument(key, value)
    configuration = (run := PlannedRun(name, settings)).trainer.configuration
    values = base_values(configuration.for_parts())
    unhashed = [key for key, field in RunSettings.fields().items() if not field.hashed]
    where = {key: values[key] for key in unhashed if key not in ("preset", *ARITHMETIC)}
    arithmetic = tuple(values[key] for key in ARITHMETIC)
    return digest([name, configuration.identity(), where]), arithmetic, run


def _check_argument(key: str, text: str) -> None:
    if any(character < " " for character in text):  # From the backslashes of a Windows path.
        raise UserError(f"{key} holds a control character. Put paths in 'single quotes'.")
    with explained(f"This locale cannot spell {key} (set PYTHONUTF8=1)", UnicodeError):
        os.fsencode(text)


def _fill_in_split(settings: Table) -> None:
    split, dataset = settings.pop("split", None), str(settings.get("dataset", ""))
    if (split is not None) != (_SPLIT in dataset):
        raise UserError(
            f'split and a dataset with {_SPLIT} in it, such as "digits.{_SPLIT}@40-0", go together.'
        )
    if split is not None:
        if type(split) is not int or split < 0:
            raise UserError(f"split must be a whole number, not {split!r}.")
        for name in settings.keys() & {"dataset", "label_list"}:
            settings[name] = str(settings[name]).replace(_SPLIT, str(split))
