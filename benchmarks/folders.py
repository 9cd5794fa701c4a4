"""Piles as a user has them: a folder of pictures whose names say nothing, and the true labels."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.pile_draws import loaded
from libml import Pile
from libml.data.source import NO_CLASS
from libml.data.tails import tail
from libml.utils.console import muted

SIZE = 112
# The images of each pile. Those of a larger set are drawn from its even rows, since settings were
# chosen on the odd ones.
PILES = {"tiles": 0, "merced": 0, "eurosat_5k": 1200, "flowers_2k": 1000, "kather_3k": 1200}


@dataclass(frozen=True)
class Folder:
    """The pictures are in `photos`, inside the `place`."""

    place: Path
    truth: dict[str, str]  # By whole path.
    features: np.ndarray  # In the same order.

    def open(self, folder: str = "labels", /, **settings: Any) -> Pile:
        """As the docs do."""
        return Pile(self.place / "photos", self.place / folder, image_size=SIZE, **settings)

    def answer(self, pile: Pile, paths: Sequence[str]) -> None:
        """With the true labels."""
        pile.answer({path: self.truth[path] for path in paths})

    def ask(self, pile: Pile, count: int) -> list[str]:
        """Ten at a time. Returns the answers."""
        asked = list[str]()
        while len(asked) < count and (some := pile.ask(10)):
            self.answer(pile, some)
            asked += some
        return [self.truth[path] for path in asked]

    def right(self, pile: Pile) -> float:
        """The percentage of the pile's labels that are true."""
        return 100 * float(np.mean([r["label"] == self.truth[r["path"]] for r in pile.labels()]))


def trials(pile: Pile, count: int) -> Iterator[None]:
    """Puts the pile's files back before each trial, so that all start from the same answers.

    The tables go back too, since a pile restores from them the answers that its record has lost.
    """
    before = {path: path.read_bytes() for path in pile.folder.iterdir() if path.is_file()}
    for _ in range(count):
        for path, data in before.items():
            path.write_bytes(data)
        yield


@contextlib.contextmanager
def folder(name: str, draw: int, ratio: int = 0, junk: str = "", most: int = 0) -> Iterator[Folder]:
    """With a `ratio`, its class sizes fall geometrically. A tenth of it is from the set `junk`."""
    generator, labels = np.random.default_rng(draw), loaded(name, quantize=None)[0].labels
    rows = generator.permutation(np.arange(0, len(labels), 2 if PILES.get(name) else 1))
    if ratio:
        counts = np.bincount(labels[rows])
        sizes = tail(10 * ratio if name == "tiles" else counts.min(), ratio, len(counts))
        order = np.argsort(-counts) if name == "tiles" else generator.permutation(len(counts))
        rows = np.concatenate(
            [rows[labels[rows] == k][:n] for k, n in zip(order, sizes, strict=True)]
        )
    else:
        rows = rows[: most or PILES.get(name) or None]
    parts = [(name, rows)]
    if junk:
        others = np.arange(0, len(loaded(junk, quantize=None)[1]), 2)
        parts.append((junk, generator.permutation(others)[: len(rows) // 9]))
    with tempfile.TemporaryDirectory() as scratch, muted():
        (photos := Path(scratch).resolve() / "photos").mkdir()
        truth, features = dict[str, str](), []
        numbers = iter(generator.permutation(sum(len(some) for _, some in parts)))
        for one, some in parts:
            source, every = loaded(one, quantize=None)
            features.append(every[some])
            for row, label in zip(some, source.labels[some], strict=True):
                file = Path(source.place_of(source.files[row]))
                (path := photos / f"{next(numbers):05}{file.suffix}").write_bytes(file.read_bytes())
                truth[str(path)] = source.all_classes[label] if one == name else NO_CLASS
        yield Folder(photos.parent, truth, np.concatenate(features))
