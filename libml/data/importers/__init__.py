"""One importer for each data format. All guesses about a user's files are made here."""

from pathlib import Path

from libml.data.importers.digits import DigitsImporter
from libml.data.importers.flags import ReadingFlags
from libml.data.importers.folder import FolderImporter, PartsImporter
from libml.data.importers.npz import NpzImporter
from libml.data.importers.sheets import SUFFIXES
from libml.data.importers.sisters import parts_at
from libml.data.importers.table import TableImporter
from libml.data.importers.tfrecords import TfRecordImporter
from libml.data.source import Importer
from libml.utils.errors import UserError


def local_importer(name: str, data_dir: Path | None, flags: ReadingFlags) -> Importer | None:
    """The reader of a path, of digits, or of something under `data_dir`, in that order."""
    if importer := _at_path(Path(name).expanduser(), flags):
        return importer
    if name == "digits":
        return DigitsImporter()
    if data_dir is None:
        return None
    if not data_dir.is_dir():
        raise UserError(f"The data folder {data_dir} (--data_dir or $ML_DATA) does not exist.")
    records = TfRecordImporter(data_dir, name)
    if records.exists():
        return records
    return _at_path(data_dir / f"{name}.npz", flags) or _at_path(data_dir / name, flags)


def _at_path(path: Path, flags: ReadingFlags) -> Importer | None:
    if path.is_dir():
        return FolderImporter(path, flags)
    if path.suffix.lower() in SUFFIXES and not path.exists() and parts_at(path):
        return PartsImporter(path, flags)
    if not (path.is_file() and (suffix := path.suffix.lower())):
        return None
    if suffix not in (".npz", *SUFFIXES):
        raise UserError(
            f"{path} is a {suffix} file, which is not read. A data set is a folder of pictures, an "
            f".npz file, or a table: {', '.join(SUFFIXES)}. Unpack it, or save it as one of those."
        )
    return NpzImporter(path) if suffix == ".npz" else TableImporter(path, flags)
