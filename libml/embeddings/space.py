"""Where a pile's images lie among each other. It needs no labels, and so can be cached."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from libml.embeddings.layer_groups import LayerGroups, general, part_count
from libml.embeddings.neighbors import Neighbors, nearest, neighbor_graph, principal_axes
from libml.embeddings.spreading import ALPHA, spread
from libml.utils.errors import UserError
from libml.utils.files import read_npz, write_npz
from libml.utils.rows import in_chunks, spread_out, unit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEIGHBORS = 10  # Tuned. Iscen et al. (2019) have 50, for far larger sets.
_FORMAT = 1  # Raise it when what `kept` holds changes; old files are then unused.
_COMPONENTS = 192  # Tuned: the main axes that a layer group is reduced to.
_SAMPLE = 16_384  # Enough images for the covariance of any embedding that we have.
_MOST_IN_32_BITS = 50_000  # Images. 16 bits are exact enough, but slower to compute with.
# Tuned. Whitening helps all layer groups but the first, and costs that one accuracy on photos.
_WHITENING, _WHITENING_OF_SPREAD = 0.2, 0.15
# Tuned: the axes of the spread and of the unspread half of a point, and the first half's share.
_SPREAD_AXES, _OWN_AXES, _SPREAD_SHARE = 96, 160, 0.65


class EmbeddingSpace:
    """The embeddings of some images. Everything is computed when it is first asked for."""

    def __init__(
        self,
        features: Callable[[], np.ndarray],
        rows: np.ndarray,
        layer_groups: LayerGroups,
        folder: Callable[[], Path] | None = None,
        normalizer: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """The images are those `rows` of the features. What is computed is kept in the `folder`.

        Points, links and axes are those of the features under the `normalizer`, which is symmetric.
        """
        self._features, self._rows = functools.cache(features), rows
        self._folder = functools.cache(folder) if folder else None
        self.layer_groups = layer_groups
        self._normalizer = normalizer or (lambda features: features)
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
        embeddings, count = self.embeddings(places), part_count(self.layer_groups)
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
        """Unit vectors by the general group, near each other for similar images."""
        return self.kept("points", lambda: [self._projected(general(self.layer_groups))])[0]

    def links(self, group: str, neighbors: int = NEIGHBORS) -> Neighbors:
        """Each image's nearest others by that group."""

        def find() -> Neighbors:
            return nearest(self._points(group), neighbors)

        return Neighbors(*self.kept(f"links {group} {neighbors}", find))

    def graphs(self, neighbors: int = NEIGHBORS) -> dict[str, csr_array]:
        """For each group, the symmetric weights of links between images."""
        if neighbors not in self._graphs:
            links = {name: self.links(name, neighbors) for name in self.layer_groups}
            self._graphs[neighbors] = {name: neighbor_graph(one) for name, one in links.items()}
        return self._graphs[neighbors]

    def smoothed(self, group: str, neighbors: int, alpha: float) -> np.ndarray:
        """Unit vectors: each image's point spread over the graph, and beside that the point."""

        def compute() -> Iterable[np.ndarray]:
            points, links = self._points(group), self.links(group, neighbors)
            self._latest = {}
            wide = spread(neighbor_graph(links), points[:, -_SPREAD_AXES:].copy(), alpha)
            wide *= np.square(wide).mean(axis=0).clip(1e-9) ** -_WHITENING_OF_SPREAD
            halves = (wide, _SPREAD_SHARE), (points[:, -_OWN_AXES:], 1 - _SPREAD_SHARE)
            yield np.hstack([unit(half) * share**0.5 for half, share in halves], dtype=self._brief)

        return self.kept(f"smoothed {group} {neighbors} {alpha}", compute)[0]

    def unspread(self, group: str) -> np.ndarray:
        """The second half of `smoothed` by itself, as unit vectors."""
        if group not in self._unspread:
            both = self.smoothed(group, NEIGHBORS, ALPHA)
            own = both[:, min(_SPREAD_AXES, both.shape[1] // 2) :]  # The first is never the wider.
            self._unspread[group] = own * (1 - _SPREAD_SHARE) ** -0.5
        return self._unspread[group]

    def prepare(self) -> None:
        """Compute now all that the classifier needs, and let go of the features."""
        for name in self.layer_groups:
            self.smoothed(name, NEIGHBORS, ALPHA)
            self.links(name)
        self.points()
        self._features.cache_clear()

    def outlier_scores(self) -> np.ndarray:
        """Each image's distance to its nearest neighbours, against that of the other images.

        It is 0 for the usual distance, and 1 from three robust standard deviations more.
        """

        def compute() -> Iterable[np.ndarray]:
            cosines = np.hstack([self.links(name).cosines for name in list(self.layer_groups)[:3]])
            distances = np.log(1.001 - cosines.sum(axis=1) / max(cosines.shape[1], 1))
            excess = distances - np.median(distances)
            deviation = 1.4826 * np.median(np.abs(excess))
            yield (excess / max(3 * deviation, 1e-3)).clip(0, 1).astype(np.float32)

        return self.kept("far from neighbours", compute)[0]

    def axes(self, count: int, whitening: float, group: str = "") -> list[np.ndarray]:
        """The mean, and a matrix to points of about length 1, to which each part adds equally.

        With a layer group, the matrix reads only the parts of that group.
        """

        def compute() -> Iterable[np.ndarray]:
            parts = self.parts(self.sample())
            parts -= (mean := parts.mean(axis=0))
            chosen = list(self.layer_groups.get(group, range(len(mean))))
            parts = self._normalizer(parts)[:, chosen]
            scales = np.maximum(np.einsum("ijk,ijk->j", parts, parts), 1e-12) ** -0.5
            centred = (parts * scales[:, None]).reshape(len(parts), -1)
            axes = principal_axes(centred.T @ centred, count, whitening)
            length = max(float(np.linalg.norm(centred @ axes)) / math.sqrt(len(parts)), 1e-12)
            whole = np.zeros((*mean.shape, axes.shape[1]), np.float32)
            whole[chosen] = axes.reshape(len(chosen), mean.shape[1], -1) * scales[:, None, None]
            return mean.ravel(), self._normalizer(whole.reshape(mean.size, -1).T / length).T

        return self.kept(f"axes {count} {whitening} {group}", compute)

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
        parts = self._normalizer(self.parts(self.sample()))
        parts -= (means := parts.mean(axis=0))
        joined = unit(parts).reshape(len(parts), -1)
        return means, joined.T @ joined

    def _points(self, group: str) -> np.ndarray:
        """Unit vectors to which each of its parts adds equally. The main axis is the last."""
        if group == general(self.layer_groups):
            return self.points()
        if group not in self._latest:
            self._latest = {group: self._projected(group)}
        return self._latest[group]

    def _projected(self, group: str) -> np.ndarray:
        (means, scatter), chosen = self._moments, list(self.layer_groups[group])
        columns = np.arange(means.size).reshape(means.shape)[chosen].ravel()
        whitening = 0 if group == next(iter(self.layer_groups)) else _WHITENING
        axes = principal_axes(scatter[np.ix_(columns, columns)], _COMPONENTS, whitening)

        def points(parts: np.ndarray) -> np.ndarray:
            centred = self._normalizer(parts)[:, chosen] - means[chosen]
            return unit(unit(centred).reshape(len(parts), -1) @ axes)

        return self.mapped(points)
