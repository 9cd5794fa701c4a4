"""Plots and pictures as data URIs. They hold no text of the user's: the page has the legends."""

import io

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

from libml.data.images import as_picture
from libml.utils.html import data_uri

_THUMBNAIL = 192


def colour(number: int) -> str:
    """Of a run or a class. Ten dark ones, ten light ones, and then they repeat."""
    return to_hex(matplotlib.colormaps["tab20"](2 * (number % 10) + number // 10 % 2))


def curves(runs: list[list[dict[str, float]]], tag: str, most: float) -> str:
    """One scalar through each run's reports. The axis ends at `most`, if not before."""
    figure = Figure((3.6, 2.5), layout="constrained")
    axes = figure.subplots()
    for number, reports in enumerate(runs):
        if points := [(one["images"] / 1024, one[tag]) for one in reports if tag in one]:
            marker = "o" if len(points) < 40 else ""
            axes.plot(
                *zip(*points, strict=True),
                color=colour(number),
                marker=marker,
                markersize=4,
                clip_on=False,
            )
    axes.set_xlabel("kimg of labelled images")
    axes.set_xlim(left=0)
    bottom, top = axes.get_ylim()
    axes.set_ylim(bottom, min(top, most))
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return _drawn(figure)


def scatter(points: np.ndarray, labels: np.ndarray, ringed: int = 0) -> str:
    """Points in their classes' colours. The first `ringed` are larger, and have a ring."""
    figure = Figure((4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    size = 8 if len(points) > 200 else 25
    colours = list(map(colour, labels.tolist()))
    x, y = points.T
    axes.scatter(x[ringed:], y[ringed:], c=colours[ringed:], s=size, linewidths=0)
    axes.scatter(
        x[:ringed], y[:ringed], c=colours[:ringed], s=32, linewidths=0.8, edgecolors="black"
    )
    axes.set_axis_off()
    return _drawn(figure)


def picture(pixels: np.ndarray) -> str:
    """A uint8 image, (height, width, channels)."""
    image = as_picture(pixels)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    return data_uri(image, "JPEG" if image.width > 96 else "PNG")


def _drawn(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=160, metadata={"Software": None})
    return data_uri(Image.open(file), "PNG")
