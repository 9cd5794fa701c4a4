"""DICOM, in the values that the scanner meant, such as Hounsfield units.

Sections are those of the standard's part 3.
"""

from typing import Any

import numpy as np
from PIL import Image

from libml.data.decoders.opened import Header, Opened
from libml.data.images import MOST_PIXELS
from libml.data.window import IntensityWindow


def dicom(file: Any, window: IntensityWindow) -> Opened:
    """Of several frames, the first. A viewer's window is not applied."""
    import pydicom
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    about, earlier = pydicom.dcmread(file, stop_before_pixels=True), bool(window.decoder)
    if "Rows" not in about:
        raise ValueError("it is DICOM with no picture in it")
    if about.Rows * about.Columns > MOST_PIXELS:
        raise Image.DecompressionBombError
    kind, units = about.PhotometricInterpretation, about if earlier else _units(about)
    grey, inverted = kind.startswith("MONOCHROME"), kind == "MONOCHROME1"
    scaled = (units.get("RescaleSlope") or 1, units.get("RescaleIntercept") or 0) != (1, 0)
    changed = scaled or about.get("PixelRepresentation") or "ModalityLUTSequence" in units
    deep = kind != "PALETTE COLOR" and bool(about.BitsAllocated > 8 or (grey and changed))
    frames = int(about.get("NumberOfFrames") or 1) > 1

    def load() -> np.ndarray:
        stored = _first_frame(file, about, frames)
        if kind == "PALETTE COLOR":
            colours = apply_color_lut(stored, about)[..., :3]
            return (colours >> 8 * int(colours.max() > 255)).astype(np.uint8)
        if not grey:
            return stored
        values = apply_modality_lut(stored, units).astype(np.float32) if deep else stored
        if earlier:
            return _as_earlier_runs_read_it(values, stored, about, deep)[..., None]
        if not deep:
            values = stored * np.uint8(255 // (2**about.BitsStored - 1))
            values = 255 - values if inverted else values
        black = np.float32("nan") if deep else 0
        return np.where(_is_padding(stored, about), black, values)[..., None]

    header = Header((about.Rows, about.Columns), 1 if grey else 3, deep, frames=frames)
    # C.7.6.3.1.2: the least value is white after the window, not before it.
    return Opened(header, load, inverted=inverted and deep and not earlier)


def _first_frame(file: Any, about: Any, several: bool) -> np.ndarray:
    import pydicom
    from pydicom import uid

    file.seek(0)
    syntax = about.file_meta.get("TransferSyntaxUID")
    # Of many frames, pydicom can read just one, unless the file is deflated.
    in_part = several and syntax != uid.DeflatedExplicitVRLittleEndian
    source = file if in_part else pydicom.dcmread(file)
    # Decoders of lossy JPEG differ a little, and a further package must not change a run's pixels.
    lossy = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and about.BitsStored == 8
    try:
        return pydicom.pixels.pixel_array(source, index=0, decoding_plugin="pillow" * lossy)
    except RuntimeError as error:  # It lists what each decoder said or lacks, over many lines.
        raise ValueError(" ".join(str(error).split())) from error


def _units(about: Any) -> Any:
    """What has the first frame's rescale. In enhanced CT and MR that is a group (C.7.6.16.2.9)."""
    for name in "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence":
        if (groups := about.get(name)) and (
            own := groups[0].get("PixelValueTransformationSequence")
        ):
            return own[0]
    return about


def _is_padding(stored: np.ndarray, about: Any) -> np.ndarray:
    """C.7.5.1.1.2: one stored value, or all from it to a limit on either side."""
    kind = {"float32": "Float", "float64": "DoubleFloat"}.get(stored.dtype.name, "")
    given = (about.get(f"{kind}PixelPadding{end}") for end in ("Value", "RangeLimit"))
    ends = [end for end in given if end is not None]
    return (stored >= min(ends, default=np.inf)) & (stored <= max(ends, default=-np.inf))


def _as_earlier_runs_read_it(
    values: np.ndarray, stored: np.ndarray, about: Any, deep: bool
) -> np.ndarray:
    """Their models have learnt these values, and their ranges were found from them."""
    if about.PhotometricInterpretation == "MONOCHROME1":
        values = (2**about.BitsStored - 1) * (not about.PixelRepresentation) - values
    padding = about.get("PixelPaddingValue") if deep else None
    return values if padding is None else np.where(stored == padding, np.float32("nan"), values)
