"""Settles how a set of pictures is read, and puts into words what that does to them."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from libml.data.decoders import Header
from libml.data.images import Picture, Shape, Sizing
from libml.data.window import ALPHA, FORMAT_1, IntensityWindow, found_span
from libml.utils.errors import explained

Key = TypeVar("Key")
SAMPLE = 1000  # Images that are decoded an extra time, if there is something to find.


def settled(
    window: IntensityWindow,
    headers: Mapping[Key, Header],
    load: Callable[[list[Key]], Iterable[Picture]],
) -> IntensityWindow:
    """With what the flags leave open found from the first of these pictures."""
    if window.decoder == FORMAT_1:
        return window
    if not window.bands:
        claims = [key for key, header in headers.items() if header.alpha]
        extra = [h.bands for h in headers.values() if h.bands not in (1, 3) and not h.alpha]
        if 2 * len(claims) > len(headers) and not _is_transparency(load(claims[: SAMPLE // 10])):
            extra.append(headers[claims[0]].bands)
        if extra:
            window = window._replace(bands="1,2,3" if max(extra) > 2 else "1,2")
        elif claims:
            window = window._replace(bands=ALPHA)
    if not window.pixel_range and (deep := [key for key, h in headers.items() if h.deep][:SAMPLE]):
        with explained("Cannot find the range of the pixels", ValueError):
            window = window.spanning(found_span(window.parts(picture)[0] for picture in load(deep)))
    return window


def _is_transparency(pictures: Iterable[Picture]) -> bool:
    """Most real transparency has wholly opaque pixels. An infrared band seldom saturates."""
    alphas = (IntensityWindow().parts(picture)[1] for picture in pictures)
    opaque = [alpha is None or (alpha >= 0.98).mean() > 0.01 for alpha in alphas]
    return 2 * sum(opaque) >= len(opaque)


def remarks(window: IntensityWindow, headers: Sequence[Header]) -> Iterator[str]:
    """What was done with depth and transparency."""
    if (span := window.span) and (deep := sum(header.deep for header in headers)):
        yield (
            f"In {_images(deep)}, {span[0]:g} is black and {span[1]:g} white "
            f"(--pixel_range={window.pixel_range})."
        )
    if not window.chosen and (clear := [h.bands for h in headers if h.bands in (2, 4)]):
        colours = "1,2,3" if max(clear) == 4 else "1"
        yield (
            f"In {_images(len(clear))}, band {max(clear)} is taken for transparency and laid over "
            f"white. If it is data, choose the bands: --bands={colours} leaves it out."
        )


def losses(
    sizing: Sizing, shape: Shape, given: IntensityWindow, headers: Mapping[str, Header]
) -> Iterator[str]:
    """Warnings of what is left out of the pictures, but for bands that the `given` flags drop."""
    yield from _bands_and_frames(sizing.window, given, headers)
    if sizing.fit in ("crop", "inset"):
        yield from _cropped(shape, headers)


def _bands_and_frames(
    window: IntensityWindow, given: IntensityWindow, headers: Mapping[str, Header]
) -> Iterator[str]:
    whole = (1, 3) if window.chosen else (1, 2, 3, 4)
    odd = [name for name, header in headers.items() if header.bands not in whole]
    if odd and not given.chosen:
        count, other = headers[odd[0]].bands, ", and --bands=alpha takes the last for transparency"
        yield (
            f"{odd[0]} has {count} bands or pages ({_images(len(odd))} in all). Bands "
            f"{window.bands if window.chosen else '1,2,3'} are used, as red, green and blue. "
            f"--bands chooses others{other * (count in (2, 4))}."
        )
    if framed := [name for name, header in headers.items() if header.frames]:
        yield (
            f"Only the first frame or page of {framed[0]} is read ({_images(len(framed))} in all). "
            "To use the others, save each as a file."
        )


def _cropped(shape: Shape, headers: Mapping[str, Header]) -> Iterator[str]:
    """A warning, if keeping the centre cuts off more than half of some pictures."""
    ratios = {name: h.size[0] * shape[1] / (h.size[1] * shape[0]) for name, h in headers.items()}
    cut = {name: share for name, r in ratios.items() if (share := 1 - min(r, 1 / r)) > 0.5}
    if cut:
        yield (
            f"Cropping cuts off about {statistics.median(cut.values()):.0%} of "
            f"{_images(len(cut))}, such as "
            f"{examples(sorted(cut, key=cut.__getitem__, reverse=True))}. Training "
            "with --fit=stretch keeps the whole picture."
        )


def is_blank(pixels: np.ndarray) -> bool:
    """Whether a uint8 image is one colour, or nearly."""
    return all(np.ptp(part, axis=(0, 1)).max() <= 4 for part in (pixels[::5, ::5], pixels))


def blank_warning(names: Sequence[str], total: int) -> str:
    """Of those images that are blank."""
    return (
        f"{len(names):,} of {_images(total)} come out blank or nearly so, such as "
        f"{examples(names)}. If they show something in a viewer, check --pixel_range, --bands "
        "(a drawing on a clear ground is in its last band) and --fit."
    )


def examples(names: Sequence[str]) -> str:
    """The first few."""
    return ", ".join(names[:3])


def _images(count: int) -> str:
    return f"{count:,} image{'s' * (count != 1)}"
