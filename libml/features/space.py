"""Where a pile's images lie among each other. It needs no labels, and so can be cached."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from libml.core.errors import UserError
from libml.core.files import read_npz, write_npz
from libml.core.rows import in_chunks, spread_out, unit
from libml.features.descriptions import Descriptions, general, part_count
from libml.features.neighbors import Links, nearest, neighbor_graph, principal_axes
from libml.features.spreading import ALPHA, spread

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEIGHBORS = 10
_FORMAT = 1  # Raise it when what `kept` holds changes; old files are then unused.
_COMPONENTS, _SAMPLE = 192, 16_384
_MOST_IN_32_BITS = 50_000  # Images. 16 bits are exact enough, but slower to compute with.
_WHITENING = 0.2  # It helps all descriptions but the first, and costs that one accuracy on photos.
_WHITENING_OF_SPREAD = 0.15
_SPREAD_AXES, _OWN_AXES, _SPREAD_SHARE = 96, 160, 0.65


class Space:
    """Some images as their features. Everything is computed when it is first asked for."""

    def __init__(
        self,
        features: Callable[[], np.ndarray],
        rows: np.ndarray,
        descriptions: Descriptions,
        folder: Callable[[], Path] | None = None,
        discount: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """The images are those `rows` of the features. What is computed is kept in the `folder`.

        Points, links and axes are those of the features under the `discount`, which is symmetric.
        """
        self._features, self._rows = functools.cache(features), rows
        self._folder = functools.cache(folder) if folder else None
        self.descriptions = descriptions
        self._discount = discount or (lambda features: features)
        self._brief = np.float16 if len(rows) > _MOST_IN_32_BITS else np.float32
        self._kept: dict[str, list[np.ndarray]] = {}
        self._latest: dict[str, np.ndarray] = {}  # Those of all would take too much memory.
        self._unspread: dict[str, np.ndarray] = {}
        self._graphs: dict[int, dict[str, csr_array]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def embeddings(self, places: np.ndarray) -> np.ndarray:
        """A copy of the features at those positions."""
        return self._features()[self._rows[places]]

    def parts(self, places: np.ndarray) -> np.ndarray:
        """The same as (images, parts, features)."""
        embeddings, count = self.embeddings(places), part_count(self.descriptions)
        return embeddings.reshape(len(places), count, embeddings.shape[1] // count)

    def sample(self) -> np.ndarray:
        """The positions of enough images to find means and axes from."""
        return spread_out(np.arange(len(self)), _SAMPLE)

    def mapped(
        self, function: Callable[[np.ndarray], np.ndarray], brief: bool = False
    ) -> np.ndarray:
        """The function of all images' `parts`. With `brief`, a large pile's is in 16 bits."""
        found = np.empty(0)
        for some in in_chunks(len(self), 4096):
            rows = function(self.parts(some))
            if not found.size:
                found = np.empty((len(self), rows.shape[1]), self._brief if brief else rows.dtype)
            found[some] = rows
        return found

    def points(self) -> np.ndarray:
        """Unit vectors by the general description, near each other for similar images."""
        return self.kept("points", lambda: [self._projected(general(self.descriptions))])[0]

    def links(self, description: str, neighbors: int = NEIGHBORS) -> Links:
        """Each image's nearest others by that description."""

        def find() -> Links:
            return nearest(self._points(description), neighbors)

        return Links(*self.kept(f"links {description} {neighbors}", find))

    def graphs(self, neighbors: int = NEIGHBORS) -> dict[str, csr_array]:
        """For each description, the symmetric weights of links between images."""
        if neighbors not in self._graphs:
            links = {name: self.links(name, neighbors) for name in self.descriptions}
            self._graphs[neighbors] = {name: neighbor_graph(one) for name, one in links.items()}
        return self._graphs[neighbors]

    def smoothed(self, description: str, neighbors: int, alpha: float) -> np.ndarray:
        """Unit vectors: each image's point spread over the graph, and beside that the point."""

        def compute() -> Iterable[np.ndarray]:
            points, links = self._points(description), self.links(description, neighbors)
            self._latest = {}
            wide = spread(neighbor_graph(links), points[:, -_SPREAD_AXES:].copy(), alpha)
            wide *= np.square(wide).mean(axis=0).clip(1e-9) ** -_WHITENING_OF_SPREAD
            halves = (wide, _SPREAD_SHARE), (points[:, -_OWN_AXES:], 1 - _SPREAD_SHARE)
            yield np.hstack([unit(half) * share**0.5 for half, share in halves], dtype=self._brief)

        return self.kept(f"smoothed {description} {neighbors} {alpha}", compute)[0]

    def unspread(self, description: str) -> np.ndarray:
        """The second half of `smoothed` by itself, as unit vectors."""
        if description not in self._unspread:
            both = self.smoothed(description, NEIGHBORS, ALPHA)
            own = both[:, min(_SPREAD_AXES, both.shape[1] // 2) :]  # The first is never the wider.
            self._unspread[description] = own * (1 - _SPREAD_SHARE) ** -0.5
        return self._unspread[description]

    def prepare(self) -> None:
        """Compute now all that `kernel.fit` needs, and let go of the features."""
        for name in self.descriptions:
            self.smoothed(name, NEIGHBORS, ALPHA)
            self.links(name)
        self.points()
        self._features.cache_clear()

    def axes(self, count: int, whitening: float) -> list[np.ndarray]:
        """The mean, and a matrix to points of about length 1, to which each part adds equally."""

        def compute() -> Iterable[np.ndarray]:
            parts = self.parts(self.sample())
            parts -= (mean := parts.mean(axis=0))
            parts = self._discount(parts)
            scales = np.maximum(np.einsum("ijk,ijk->j", parts, parts), 1e-12) ** -0.5
            parts *= scales[:, None]
            centred = parts.reshape(len(parts), -1)
            axes = principal_axes(centred.T @ centred, count, whitening)
            length = max(float(np.linalg.norm(centred @ axes)) / math.sqrt(len(parts)), 1e-12)
            axes = np.repeat(scales, parts.shape[2])[:, None] * axes / length
            return mean.ravel(), self._discount(axes.T).T

        return self.kept(f"axes {count} {whitening}", compute)

    def kept(self, name: str, compute: Callable[[], Iterable[np.ndarray]]) -> list[np.ndarray]:
        """Arrays that depend on the images alone. A file that cannot be used is done without."""
        if name not in self._kept and self._folder:
            path = self._folder() / f"{name.replace(' ', '_')}-{_FORMAT}.npz"
            try:
                self._kept[name] = list(read_npz(path).values())
            except UserError:
                arrays = self._kept[name] = list(compute())
                with contextlib.suppress(UserError):
                    write_npz(path, {str(number): array for number, array in enumerate(arrays)})
        elif name not in self._kept:
            self._kept[name] = list(compute())
        return self._kept[name]

    @functools.cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each part, and the scatter of the centred parts at length 1."""
        parts = self._discount(self.parts(self.sample()))
        parts -= (means := parts.mean(axis=0))
        joined = unit(parts).reshape(len(parts), -1)
        return means, joined.T @ joined

    def _points(self, description: str) -> np.ndarray:
        """Unit vectors to which each of its parts adds equally. The main axis is the last."""
        if description == general(self.descriptions):
            return self.points()
        if description not in self._latest:
            self._latest = {description: self._projected(description)}
        return self._latest[description]

    def _projected(self, description: str) -> np.ndarray:
        (means, scatter), chosen = self._moments, list(self.descriptions[description])
        columns = np.arange(means.size).reshape(means.shape)[chosen].ravel()
        whitening = 0 if description == next(iter(self.descriptions)) else _WHITENING
        axes = principal_axes(scatter[np.ix_(columns, columns)], _COMPONENTS, whitening)

        def points(parts: np.ndarray) -> np.ndarray:
            centred = self._discount(parts)[:, chosen] - means[chosen]
            return unit(unit(centred).reshape(len(parts), -1) @ axes)

        return self.mapped(points)
