"""The plots of the README and the results page."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.recorded import RecordedExperiment, by_method, experiments, mean
from libml.report.figures import colour
from libml.sweeps import published


def plots() -> dict[str, Figure]:
    """By their files' names."""
    return {
        "gains": gains_plot(),
        "minutes": minutes_plot(),
        "reference": reference_plot(),
        "curves": curves_plot(),
        "tsne": tsne_plot(experiments("lee2013_short")[:2]),
    }


def gains_plot() -> Figure:
    """The labels-only accuracy beside ours, on three kinds of data."""
    own = by_method("own_images", ["eurosat_5k@40-0", "flowers_2k@20-0", "kather_3k@32-0"], 5)
    means = {label: float(np.mean(cells)) for label, cells in own.items() if all(cells)}
    spread = means.pop("`label_spreading --preset=frozen`")
    pairs = {
        "Satellite, flower and tissue images\n4 labels a class, pretrained": (
            max(means.values()),
            spread,
        ),
        "MNIST, 40 labels": (mean("mnist_40", "supervised"), mean("mnist_40", "adamatch")),
        "CIFAR-10, 250 labels\nhalf an hour, from scratch": (
            mean("cifar10_250", "supervised"),
            max(row.finals()[0] for row in experiments("cifar10_250")),
        ),
    }
    axes = (figure := Figure((8, 2.6), layout="constrained")).subplots()
    for side, label in enumerate(["Labels only", "With unlabelled images"]):
        places, scores = np.arange(len(pairs)) + 0.4 * side, [pair[side] for pair in pairs.values()]
        bars = axes.barh(places, scores, 0.38, color=colour(0) if side else "0.75", label=label)
        axes.bar_label(bars, fmt="%.1f%%", padding=3, fontsize=9)
    axes.set_yticks(np.arange(len(pairs)) + 0.2, list(pairs), fontsize=9)
    axes.set(xlim=(0, 108), xticks=[], xlabel="Test accuracy")
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(frameon=False, fontsize=9, loc="outside upper right", ncols=2)
    return figure


def minutes_plot() -> Figure:
    """Test accuracy through each run on CIFAR-10, whose reports are evenly spaced in time."""
    axes = (figure := Figure((7, 4.6), layout="constrained")).subplots()
    for number, row in enumerate(experiments("cifar10_250")):
        (curve,), (entry,) = row.curves(), row.entries
        minutes, label = entry["minutes"], f"{row.label}, on {entry['hardware'].split(' of ')[0]}"
        times = np.linspace(0, minutes, len(curve) + 1)[1:]
        axes.plot(times, curve, "o-", color=colour(number), markersize=4, label=label)
    _finish(axes, "CIFAR-10, 250 labels", "Minutes")
    return figure


def reference_plot() -> Figure:
    """Test accuracy through each finished reference run, and where the original's ended."""
    axes = (figure := Figure((7, 4), layout="constrained")).subplots()
    for number, row in enumerate(row for row in experiments("reference") if row.entries):
        (curve,), reported = row.curves(), published.figure_for(row.first)
        assert reported
        name, shade = row.first.method, colour(number)
        axes.plot(np.arange(1, len(curve) + 1), curve, color=shade, label=f"{name} in fewlabels")
        label = f"{name} in the original, at its end"
        axes.axhline(reported.accuracy, color=shade, linestyle="--", linewidth=1, label=label)
    _finish(axes, "The reference runs: CIFAR-10, 250 labels", "Epochs of 64 kimg")
    return figure


def _finish(axes: Axes, title: str, along: str) -> None:
    axes.set(title=title, xlabel=along, ylabel="Test accuracy, %")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(0, -0.18))


def curves_plot() -> Figure:
    """Test accuracy through the runs of each plotted recipe."""
    shown = {
        "Lee's network on MNIST, 600 labels": experiments("lee2013_short")[:3],
        "MNIST, half of the labels redrawn": experiments("mnist_corrupted"),
    }
    figure = Figure((4 * len(shown), 4), layout="constrained")
    panels = figure.subplots(1, len(shown), squeeze=False)[0]
    for axes, (title, rows) in zip(panels, shown.items(), strict=True):
        for number, row in enumerate(row for row in rows if row.entries):
            curve = np.mean(row.curves(), axis=0)
            steps = np.minimum(row.period * np.arange(1, len(curve) + 1), row.entries[0]["steps"])
            axes.plot(steps / 1000, curve, ".-", color=colour(number), label=row.label)
        _finish(axes, title, "Thousands of steps")
    return figure


def tsne_plot(rows: list[RecordedExperiment]) -> Figure:
    """The outputs of each row's first run, by true class."""
    figure = Figure((4 * len(rows), 4.2), layout="constrained")
    for axes, row in zip(figure.subplots(1, len(rows)), rows, strict=True):
        x, y, labels = np.loadtxt(row.entries[0]["tsne"].split(), delimiter=",", unpack=True)
        axes.scatter(x, y, c=[colour(int(label)) for label in labels], s=6, linewidths=0)
        axes.set_title(row.label)
        axes.set_axis_off()
    return figure
