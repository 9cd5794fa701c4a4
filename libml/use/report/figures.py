"""Plots and pictures as data URIs. They hold no text of the user's: the page has the legends."""

import base64
import io

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from libml.data.images import as_picture

_THUMBNAIL = 192


def colour(number: int) -> str:
    """Of a run or a class. Ten dark ones, ten light ones, and then they repeat."""
    return to_hex(matplotlib.colormaps["tab20"](2 * (number % 10) + number // 10 % 2))


def curves(runs: list[list[dict[str, float]]], tag: str, most: float) -> str:
    """One scalar through each run's reports. The axis has no marks above `most`."""
    figure = Figure((3.6, 2.5), layout="constrained")
    axes = figure.subplots()
    for number, reports in enumerate(runs):
        if points := [(one["images"] / 1024, one[tag]) for one in reports if tag in one]:
            marker = "o" if len(points) < 40 else ""
            axes.plot(*zip(*points, strict=True), color=colour(number), marker=marker, markersize=4)
    axes.set_xlabel("kimg of labelled images")
    axes.set_xlim(left=0)
    bottom, top = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= min(top, most)])
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return _drawn(figure)


def scatter(points: np.ndarray, labels: np.ndarray) -> str:
    """Points in their classes' colours."""
    figure = Figure((4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    size = 8 if len(points) > 200 else 25
    axes.scatter(
        points[:, 0], points[:, 1], c=list(map(colour, labels.tolist())), s=size, linewidths=0
    )
    axes.set_axis_off()
    return _drawn(figure)


def picture(pixels: np.ndarray) -> str:
    """A uint8 image, (height, width, channels)."""
    image = as_picture(pixels)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(file := io.BytesIO(), "PNG")
    return _uri(file)


def _drawn(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=160, metadata={"Software": None})
    return _uri(file)


def _uri(file: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
