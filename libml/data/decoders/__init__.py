"""Opens a picture's file with the library that keeps all its bits and bands."""

import contextlib
import functools
import importlib.util
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from libml.data.decoders.dicom import dicom
from libml.data.decoders.opened import Header, Opened
from libml.data.decoders.pillow import given, in_all_its_bits
from libml.data.decoders.tiff import tiff
from libml.data.walk import is_dicom
from libml.data.window import FORMAT_1, IntensityWindow

__all__ = ["FORMATS", "Header", "Opened", "given", "installed_decoders", "opened"]

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_HEIC_BRANDS = b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1"
_EXTRAS = {"HEIC": "pillow_heif", "DICOM": "pydicom"}


@contextlib.contextmanager
def opened(path: str, window: IntensityWindow) -> Iterator[Opened]:
    """Pillow alone is how the runs of format 1 read every file."""
    pillow_only, formats = window.decoder == FORMAT_1, list(FORMATS)
    with Path(path).open("rb") as file:
        start = file.peek(132)
        if is_dicom(start) and not (window.decoder and start[:4] in _TIFF_STARTS):
            _need("DICOM")
            yield dicom(file, window)
            return
        if not pillow_only and start[:4] in _TIFF_STARTS and (found := tiff(file, window)):
            yield found
            return
        if start[4:8] == b"ftyp" and start[8:12] in _HEIC_BRANDS and b"avif" not in start[:64]:
            _need("HEIC")
            formats = [_heic_format()]
        with Image.open(file, formats=formats) as picture:
            yield given(picture) if pillow_only else in_all_its_bits(path, picture, window)


def installed_decoders() -> list[str]:
    """The optional packages that are there."""
    modules = *_EXTRAS.values(), "libjpeg", "openjpeg"
    return [module for module in modules if importlib.util.find_spec(module)]


def _need(kind: str) -> None:
    if not importlib.util.find_spec(module := _EXTRAS[kind]):
        package = module.replace("_", "-")
        raise ValueError(f"it is {kind}, which needs one more package: pip install {package}")


@functools.cache
def _heic_format() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return "HEIF"
