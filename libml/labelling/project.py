"""A pile's folder, and opening the work in it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from libml.data.class_names import read_names
from libml.data.dataset import Dataset
from libml.data.importers.stamps import PILE
from libml.data.importers.table import TableImporter
from libml.data.loading import dataset_name, find_importer
from libml.data.settings import DataSettings
from libml.data.source import CHECK, Importer
from libml.data.walk import RECORD
from libml.labelling.images import PileImages, files_of
from libml.labelling.imports.given import given_with
from libml.labelling.imports.recovery import restore_setup
from libml.labelling.imports.table_log import COUNTS, LABELS, NOTE, hash_of
from libml.labelling.opening import GROUPING, checked_flags
from libml.labelling.record.events import LOST
from libml.labelling.record.identities import first_ids, record_files
from libml.labelling.record.log import PileRecord
from libml.labelling.session import LabellingSession
from libml.labelling.tag_session import TagSession
from libml.networks.siglip import fetch_siglip
from libml.utils.console import headed, warn
from libml.utils.errors import UserError
from libml.utils.paths import relative

# What decides the features. The record keeps them, so that new images change none of the others'.
KEPT = "image_size", "fit", "pixel_range", "bands", "arch", "weights", "quantize", "names_weights"


class ProjectDirectory:
    """Making one reads no image, and writes nothing unless the record has lost its settings."""

    def __init__(
        self,
        images: str | os.PathLike[str],
        folder: str | os.PathLike[str] | None,
        flags: Mapping[str, Any],
    ) -> None:
        flags = checked_flags(flags) | {"dataset": os.fspath(images)}
        self._dataset = DataSettings.of(flags)
        self.images = Path(dataset_name(self._dataset).name).expanduser().resolve()
        self.folder = Path(folder).expanduser().absolute() if folder else self._default()
        self.record = PileRecord(self.folder)
        if self.folder.resolve() == self.images:
            raise UserError(f"{self.folder} holds the images. Name another folder for the labels.")
        self.record.refresh()
        self._refuse_other_files()
        restore_setup(self.record)
        self.flags: dict[str, Any] = {"skip_unreadable": True} | self.stored() | flags
        self.tags = self.flags["tags"] = self._has_tags(flags.get("tags"))
        self._names = read_names(self.flags.pop("names")) if "names" in flags else None

    def stored(self) -> dict[str, Any]:
        """The settings that it was last opened with."""
        found = [event for event in self.record.events if event.get("do") == "settings"]
        return checked_flags(found[-1].get("flags", {})) if found else {}

    def begin(
        self, data: Dataset, importer: Importer, whole: bool = False, for_arrays: Path | None = None
    ) -> LabellingSession:
        """The work on some of the images, or on the `whole` pile, with their labels taken in."""
        if self._names and not self.tags:  # Before they are recorded, and before any long work.
            fetch_siglip(self.flags.get("names_weights", ""))
        files = files_of(data, self.flags, for_arrays or self.folder / "images")
        with self.record.held() as add:
            if self._has_tags(self.tags) and {"do": "tags"} not in self.record.events:
                add({"do": "tags"})
            if whole:
                fit, window = DataSettings.of(self.flags).fit, data.source.window
                record_files(self.record, files, [list(data.shape), fit, list(window)])
        images = PileImages(data, files, first_ids(self.record.events), self.flags)
        session = (TagSession if self.tags else LabellingSession)(images, self.record)
        session.take_in(
            given_with(data, importer, images), relative(self.images, self.folder.resolve())
        )
        session.reserve(data.source.marks.get(CHECK, []))
        if self.images == self.folder.resolve() / LABELS:
            session.tables.imported = hash_of(self.images.read_bytes())
        if self._names is not None:
            session.name(self._names)
        return session

    def session(self, data: Dataset, importer: Importer) -> LabellingSession:
        """The work on all the images. Their features are computed now, and the tables written."""
        source, flags = data.source, self.flags
        found = {"image_size": data.shape[0], "pixel_range": source.window.pixel_range}
        flags |= found | {"bands": source.window.bands}
        for name in filter(flags.get, ("weights", "names_weights")):
            if not flags[name].startswith("hf://"):
                flags[name] = str(Path(flags[name]).expanduser().resolve())
        with self.record.held() as add:
            kept = {name: flags[name] for name in (*KEPT, *GROUPING, "subfolders") if name in flags}
            if kept != self.stored():
                add({"do": "settings", "flags": kept})
        (session := self.begin(data, importer, whole=True)).images.space.prepare()
        session.snapshot()
        self.introduce(session)
        session.write_tables()
        return session

    def introduce(self, session: LabellingSession) -> None:
        """Print how far the pile is, and what in its record cannot be used."""
        state = session.state()
        if lines := [str(event["line"]) for event in self.record.events if event["do"] == LOST]:
            warn(f"Damaged lines of {self.record.path} are passed over: {', '.join(lines[:10])}.")
        if absent := int(state.touched()[state.size :].sum()):
            warn(f"{absent:,} answers are for images that are not here. They stay in the record.")
        answers, kind = int(state.touched()[: state.size].sum()), "tags" if self.tags else "classes"
        headed("Pile", f"{self.folder}: {answers:,} answers, {len(state.listed()):,} {kind}")

    def _refuse_other_files(self) -> None:
        """A folder that shows no sign of being a pile's may have files of the same names."""
        if (self.folder / NOTE).exists() or any(one["do"] != LOST for one in self.record.events):
            return
        if self.record.events:
            raise UserError(f"{self.record.path} is not the record of a pile.")
        for path in (self.folder / name for name in (LABELS, COUNTS)):
            if os.path.lexists(path) and not self.record.path.exists():
                raise UserError(f"{path} is in the way. Name another folder for the labels.")

    def _has_tags(self, wanted: bool | None) -> bool:
        """A pile stays of the kind that its answers are."""
        kinds = {event.get("do") for event in self.record.events}
        if wanted in (None, has := "tags" in kinds):
            return has
        if has or kinds & {"answer", "given", "import", "names"}:
            own = "tags" if has else "one class an image"
            raise UserError(f"The pile in {self.folder} has {own}. Name another folder.")
        return True

    def _default(self) -> Path:
        """The pile that wrote the table, or else one that is named after the images."""
        if self.images.is_file() and any(self.images.with_name(n).exists() for n in (RECORD, NOTE)):
            return self.images.parent
        name = f"{self.images.name if self.images.is_dir() else self.images.stem}_labels"
        home = self.images.parent if Path.cwd().is_relative_to(self.images) else Path.cwd()
        return self._named_by_table() or home / name

    def _named_by_table(self) -> Path | None:
        """A table of `suggest` names its pile. On another machine, that pile may not be there."""
        with contextlib.suppress(UserError):  # Reading the data will name the cause.
            importer = find_importer(self._dataset, labels_needed=False)[1]
            if isinstance(importer, TableImporter) and importer.is_ours():
                rows = (
                    dict(zip(importer.extra_names, r.extra, strict=False)) for _, r in importer.rows
                )
                for cell in filter(None, (row.get(PILE) for row in rows)):
                    folder = Path(os.path.normpath(self.images.parent / cell))
                    return folder if (folder / RECORD).exists() else None
        return None
