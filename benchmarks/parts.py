"""Moves a folder to or from a machine that limits the size of what it is sent."""

import io
import lzma
import tarfile
from pathlib import Path

from libml.utils.errors import UserError, explained
from libml.utils.files import replacing

# Differences between neighbouring pixels pack best, and a long window finds the initial weights
# that several exports share.
_FILTERS = [
    {"id": lzma.FILTER_DELTA, "dist": 3},
    {"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 64 << 20},
]


def pack(folder: Path, stem: Path, part_bytes: int) -> list[Path]:
    """Write the folder as STEM.1-of-N and so on, in place of any earlier parts."""
    with (
        lzma.open(packed := io.BytesIO(), "w", filters=_FILTERS) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for path in sorted(folder.rglob("[!.]*")):  # A hidden file is one that is being written.
            archive.add(path, path.relative_to(folder).as_posix(), recursive=False)
    whole = packed.getbuffer()
    starts = range(0, len(whole), part_bytes)
    paths = _paths(stem, len(starts))
    for path, start in zip(paths, starts, strict=True):
        with replacing(path) as file:
            file.write(whole[start : start + part_bytes])
    for earlier in set(parts_of(stem)) - set(paths):
        earlier.unlink()
    return paths


def unpack(stem: Path, folder: Path) -> None:
    """Make the folder, whole or not at all. Names the parts that are missing."""
    if not (found := parts_of(stem)):
        raise UserError(f"There is no {stem}.1-of-N.")
    paths = _paths(stem, int(found[0].name.rpartition("-")[2]))
    if missing := [str(path) for path in paths if path not in found]:
        raise UserError(f"Still to be sent: {', '.join(missing)}. Then give this command again.")
    partial = folder.with_name(f".{folder.name}.partial")
    with explained(f"The parts of {stem} are damaged", lzma.LZMAError, EOFError, tarfile.TarError):
        whole = lzma.decompress(b"".join(path.read_bytes() for path in paths))
        with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
            partial.mkdir(exist_ok=True)
            archive.extractall(partial, filter="data")
    partial.rename(folder)


def parts_of(stem: Path) -> list[Path]:
    """Those that are there."""
    return sorted(stem.parent.glob(f"{stem.name}.*-of-*"))


def _paths(stem: Path, count: int) -> list[Path]:
    return [stem.with_name(f"{stem.name}.{number + 1}-of-{count}") for number in range(count)]
