"""One reader per data format."""

from pathlib import Path

from libml.core.errors import UserError
from libml.data.readers.folder import FolderReader
from libml.data.readers.npz import DigitsReader, NpzReader
from libml.data.readers.spreadsheet import SUFFIXES, CsvReader
from libml.data.readers.tfrecords import TfRecordReader
from libml.data.source import Reader


def local_reader(name: str, data_dir: Path | None) -> Reader | None:
    """The reader of a path, of digits, or of something under `data_dir`, in that order."""
    if reader := _at_path(Path(name).expanduser()):
        return reader
    if name == "digits":
        return DigitsReader()
    if data_dir is None:
        return None
    if not data_dir.is_dir():
        raise UserError(f"The data folder {data_dir} (--data_dir or $ML_DATA) does not exist.")
    records = TfRecordReader(data_dir, name)
    if records.exists():
        return records
    return _at_path(data_dir / f"{name}.npz") or _at_path(data_dir / name)


def _at_path(path: Path) -> Reader | None:
    if path.is_dir():
        return FolderReader(path)
    if path.is_file() and (suffix := path.suffix.lower()) in (".npz", *SUFFIXES):
        return NpzReader(path) if suffix == ".npz" else CsvReader(path)
    return None
