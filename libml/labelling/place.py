"""A pile's folder, and opening the work in it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from libml.core.console import headed, warn
from libml.core.errors import UserError
from libml.data.class_names import read_names
from libml.data.dataset import Dataset
from libml.data.loading import DataSettings, dataset_name
from libml.labelling.images import Images
from libml.labelling.opening import checked_flags
from libml.labelling.record import FILE, Record
from libml.labelling.tables import COUNTS, LABELS
from libml.labelling.tag_work import TagWork
from libml.labelling.work import Work
from libml.networks.siglip import fetch_siglip

# What decides the features. The record keeps them, so that new images change none of the others'.
KEPT = "image_size", "fit", "pixel_range", "bands", "arch", "weights", "quantize", "names_weights"


class Place:
    """Making one reads no image, and writes nothing."""

    def __init__(
        self,
        images: str | os.PathLike[str],
        folder: str | os.PathLike[str] | None,
        flags: Mapping[str, Any],
    ) -> None:
        flags = checked_flags(flags) | {"dataset": os.fspath(images)}
        self.images = Path(dataset_name(DataSettings.of(flags)).name).expanduser().resolve()
        self.folder = Path(folder).expanduser().absolute() if folder else self._default()
        self.record = Record(self.folder)
        if self.folder.resolve() == self.images:
            raise UserError(f"{self.folder} holds the images. Name another folder for the labels.")
        for path in (self.folder / name for name in (LABELS, COUNTS)):
            if os.path.lexists(path) and not self.record.path.exists():
                raise UserError(f"{path} is in the way. Name another folder for the labels.")
        self.record.refresh()
        self.flags: dict[str, Any] = {"skip_unreadable": True} | self.stored() | flags
        self.tags = self.flags["tags"] = self._has_tags(flags.get("tags"))
        self._names = read_names(self.flags.pop("names")) if "names" in flags else None

    def stored(self) -> dict[str, Any]:
        """The settings that it was last opened with."""
        found = [event for event in self.record.events if event.get("do") == "settings"]
        return checked_flags(found[-1].get("flags", {})) if found else {}

    def begin(self, data: Dataset) -> Work:
        """The work on some of the images. Their features are computed now."""
        if self._names and not self.tags:  # Before they are recorded, and before any long work.
            fetch_siglip(self.flags.get("names_weights", ""))
        images = Images.of(data, self.flags, self.folder)
        with self.record.held() as add:
            if self._has_tags(self.tags) and {"do": "tags"} not in self.record.events:
                add({"do": "tags"})
        work = (TagWork if self.tags else Work)(images, self.record)
        if self._names is not None:
            work.name(self._names)
        images.space.prepare()
        return work

    def work(self, data: Dataset) -> Work:
        """The same on all of them."""
        source, flags = data.source, self.flags
        found = {"image_size": data.shape[0], "pixel_range": source.levels.pixel_range}
        flags |= found | {"bands": source.levels.bands}
        for name in filter(flags.get, ("weights", "names_weights")):
            if not flags[name].startswith("hf://"):
                flags[name] = str(Path(flags[name]).expanduser().resolve())
        with self.record.held() as add:
            kept = {name: flags[name] for name in (*KEPT, "subfolders") if name in flags}
            if kept != self.stored():
                add({"do": "settings", "flags": kept})
        state = (work := self.begin(data)).state()
        if absent := int(state.touched()[state.size :].sum()):
            warn(f"{absent:,} answers are for images that are not here. They stay in the record.")
        answers, kind = int(state.touched()[: state.size].sum()), "tags" if self.tags else "classes"
        headed("Pile", f"{self.folder}: {answers:,} answers, {len(state.listed()):,} {kind}")
        work.write_tables()
        return work

    def _has_tags(self, wanted: bool | None) -> bool:
        """A pile stays of the kind that its answers are."""
        kinds = {event.get("do") for event in self.record.events}
        if wanted in (None, has := "tags" in kinds):
            return has
        if has or kinds & {"answer", "given", "names"}:
            own = "tags" if has else "one class an image"
            raise UserError(f"The pile in {self.folder} has {own}. Name another folder.")
        return True

    def _default(self) -> Path:
        if self.images.is_file() and self.images.with_name(FILE).exists():
            return self.images.parent  # It is a pile's own table.
        name = f"{self.images.name if self.images.is_dir() else self.images.stem}_labels"
        return (self.images.parent if Path.cwd().is_relative_to(self.images) else Path.cwd()) / name
