"""Twelve pictures in three classes, and ways to lay them out and list them."""

import csv
from pathlib import Path

import numpy as np
from helpers import load, save_pictures

from libml.data.loading import read_data
from libml.data.settings import DataSettings

CLASSES = ["ant", "bee", "cat"]
IMAGES = np.random.default_rng(0).integers(0, 256, (12, 6, 6, 3), np.uint8)
ROWS = [(n, CLASSES[n % 3]) for n in range(12)]
TRUTH = dict(ROWS)


def pictures(name=lambda n, c: f"p{n}.png", rows=ROWS):
    save_pictures(Path(), IMAGES[[n for n, _ in rows]], [name(*row) for row in rows])


def table(header, row, name="t.csv", rows=ROWS):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *(row(*one) for one in rows)])
    return name


def found(name, pile=False, **flags):
    """By each picture's number, told by its pixels: its part if it is held out, and its label."""
    if pile:
        settings = DataSettings(dataset=str(name), **flags)
        data = read_data(settings, settings.sizing(()), False, True)
    else:
        data = load(name, **flags)
    source, result = data.source, {}
    for row, label in enumerate(source.labels):
        (number,) = np.flatnonzero((source.image(row) == IMAGES).all(axis=(1, 2, 3)))
        part = "test " * (row >= len(source.train_labels)) + "valid " * (row in data.valid)
        result[number] = part + [*source.all_classes, ""][label]
    return result


def only(count):
    """The truth, with no label after the first so many."""
    return {n: c * (n < count) for n, c in ROWS}


def held_out(first, part="test"):
    return {n: f"{part} " * (n >= first) + c for n, c in ROWS}
