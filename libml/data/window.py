"""How bands of any number and depth become 8-bit grey or colour: `--pixel_range` and `--bands`."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from libml.utils.errors import UserError

# Earlier versions of the decoder, which stored runs may have. Today's version is "". The first is
# Pillow alone, with 16 bits divided by 257. The third differs from today's only in DICOM.
FORMAT_1, FORMAT_2, FORMAT_3 = "format1", "format2", "format3"
ALPHA = "alpha"
Span = tuple[float, float]

_USUAL = (0, 1), (-1, 1), (0, 255), (0, 65535)
_HOT_PIXELS, _ODD_IMAGES = 0.001, 0.02  # Shares that may lie anywhere without moving the range.
_MOST_VALUES = 1 << 18  # That are looked at in one image.


class IntensityWindow(NamedTuple):
    """The flags' values. An empty one is still to be found, or was not needed."""

    pixel_range: str = ""
    bands: str = ""
    decoder: str = ""  # Its version.

    def check(self) -> None:
        """Refuse what cannot be read as either flag."""
        try:
            low, high = self.span or (0, 1)
        except ValueError:
            low = high = 0
        if not (low < high and math.isfinite(high - low)):
            raise UserError(
                f"--pixel_range must be LOW,HIGH, such as 0,4095, not {self.pixel_range!r}."
            )
        if not re.fullmatch(rf"|{ALPHA}|[1-9][0-9]*(, ?[1-9][0-9]*){{0,2}}", self.bands):
            raise UserError(
                f"--bands must be one to three band numbers from 1, such as 4,3,2, or {ALPHA}, "
                f"not {self.bands!r}."
            )

    @property
    def span(self) -> Span | None:
        """The values that become black and white."""
        if not self.pixel_range:
            return None
        low, high = map(float, self.pixel_range.split(","))
        return low, high

    @property
    def is_early(self) -> bool:
        """Whether its decoder is from before format 3, and so applies no colour profiles."""
        return self.decoder in (FORMAT_1, FORMAT_2)

    @property
    def chosen(self) -> list[int]:
        """The bands that are named, counting from 0."""
        return [] if self.bands in ("", ALPHA) else [int(n) - 1 for n in self.bands.split(",")]

    def spanning(self, span: Span) -> "IntensityWindow":
        """With that range."""
        return self._replace(pixel_range=",".join(f"{float(end):.9g}" for end in span))

    def unusual(self) -> list[str]:
        """Those of the two that make `predict` convert new pictures otherwise than usual."""
        return [self.pixel_range] * (self.span not in (None, *_USUAL)) + [self.bands] * bool(
            self.chosen
        )

    def is_grey(self, bands: int) -> bool:
        """Whether a picture with that many bands comes out grey."""
        return 1 in (bands, len(self.chosen)) or (bands == 2 and not self.chosen)

    def parts(self, picture: Image.Image | np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The bands that are shown, and the transparency from 0 to 1 if there is one."""
        if isinstance(picture, Image.Image):
            mode = (
                Image.getmodebase(picture.mode).replace("P", "RGB")
                + "A" * picture.has_transparency_data
            )
            plain = picture if picture.mode[0] in "IF" else picture.convert(mode)
            picture = np.atleast_3d(np.asarray(plain))
        count, chosen = picture.shape[-1], self.chosen
        if not chosen and count in (2, 4):
            top = 65535 if picture.dtype == np.uint16 and picture.max() > 255 else 255
            opaque = 1 if picture.dtype.kind in "bf" and np.nanmax(picture[..., -1]) <= 1 else top
            return picture[..., :-1], picture[..., -1:] / np.float32(opaque)
        if chosen == list(range(len(chosen))):  # The first ones, as far as it has them.
            return picture[..., : len(chosen) or 3], None
        if max(chosen) >= count:
            raise ValueError(f"it has {count} band{'s' * (count > 1)}, and --bands is {self.bands}")
        return picture[..., chosen], None

    def applied(self, picture: Image.Image | np.ndarray) -> Image.Image | np.ndarray:
        """A picture that `conform` takes."""
        if (
            isinstance(picture, Image.Image)
            and not self.chosen
            and not (self.span and picture.mode[0] in "IF")
        ):
            return picture
        shown, alpha = self.parts(picture)
        if shown.dtype != np.uint8:
            shown = _as_bytes(shown, self.span or (0, 65535))
        if shown.shape[-1] == 2:
            shown = np.pad(shown, ((0, 0), (0, 0), (0, 1)))
        return shown if alpha is None else np.dstack([shown, _as_bytes(alpha, (0, 1))])


def found_span(images: Iterable[np.ndarray]) -> Span:
    """The range of their values, or a usual one, such as 0 to 1, if they fill half of it."""
    low, high = extremes(images)
    for usual in _USUAL:
        slack = 0.05 * (usual[1] - usual[0])  # Resampling overshoots a little.
        within = usual[0] - slack <= low and high <= usual[1] + slack
        if within and (high - low >= 10 * slack or low == high):
            return usual
    return low, high if high > low else low + 1


def extremes(images: Iterable[np.ndarray]) -> Span:
    """The least and the greatest value, but for hot pixels and odd images far from the rest."""
    ends = []
    for image in images:
        stride = math.ceil(math.sqrt(image.size / _MOST_VALUES))
        values = image[::stride, ::stride].astype(float)
        if len(values := np.sort(values[np.isfinite(values)])):
            spare = min(max(int(_HOT_PIXELS * len(values)), 2 * image.shape[-1]), len(values) // 8)
            ends.append(values[[0, spare, -1 - spare, -1]])
    if not ends:  # They are unreadable or blank, and will be named as that.
        return 0, 0
    table, odd = np.array(ends), math.ceil(_ODD_IMAGES * len(ends)) * (len(ends) >= 10)
    low, high = np.sort(table[:, 1])[odd], np.sort(table[:, 2])[-1 - odd]
    # Where most images are flat, what stands out is all that they show.
    near = table[np.abs(table - (low + high) / 2) <= high - low] if high > low else table
    return float(near.min()), float(near.max())


def _as_bytes(values: np.ndarray, span: Span) -> np.ndarray:
    """NaN becomes black."""
    low, high = span
    exact = values.astype(np.result_type(values, np.float32))
    scaled = (np.clip(exact, low, high) - low) * np.float32(255 / (high - low))
    return np.rint(np.nan_to_num(scaled)).clip(0, 255).astype(np.uint8)
