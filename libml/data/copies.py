"""Recognises copies of a picture by its pixels: saved again, resized, trimmed or turned."""

from collections.abc import Iterable

import numpy as np

from libml.data.images import conform
from libml.utils.rows import in_chunks, unit

SIDE, TINY = 32, 16
_ROUGHLY = 0.6  # The correlation that two need before they are aligned,
_SAME_DETAIL = 0.95  # and that of their edges after.
_MOST_TRIMMED, _ROUNDS = 0.25, 5
_RESAVED = 0.1  # The difference that compression and resizing make, as a share of the contrast.


def thumbnails(images: Iterable[np.ndarray], side: int = SIDE) -> np.ndarray:
    """Grey, and of one size whatever the images' own."""
    small = (conform(image, (side, side, 1))[..., 0] for image in images)
    return np.fromiter(small, np.dtype((np.uint8, (side, side))))


def resaved(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """True for each new thumbnail that is an old one, but for compression and resizing."""
    new, old = (one.reshape(len(one), TINY**2) for one in (new, old))
    nearest = np.full(len(new), np.inf)
    for rows in in_chunks(len(new), 2048):
        some = new[rows].astype(float)
        for known in (old[olds].astype(float) for olds in in_chunks(len(old), 2048)):
            gaps = (known**2).sum(axis=1) - 2 * some @ known.T
            nearest[rows] = np.minimum(nearest[rows], gaps.min(axis=1, initial=np.inf))
        nearest[rows] += (some**2).sum(axis=1)
    return nearest / TINY**2 < _RESAVED**2 * new.var(axis=1)


def outlines(small: np.ndarray) -> np.ndarray:
    """Unit vectors that trimming a thumbnail changes little."""
    cells = small.reshape(*small.shape[:-2], 8, SIDE // 8, 8, SIDE // 8).mean((-3, -1), np.float32)
    flat = cells.reshape(*cells.shape[:-2], 64)
    return unit(flat - flat.mean(axis=-1, keepdims=True))


def signatures(small: np.ndarray) -> np.ndarray:
    """Unit vectors that no mirroring or quarter turn of a thumbnail changes."""
    waves = np.cos(np.pi * np.arange(12)[:, None] * (np.arange(SIDE) + 0.5) / SIDE).astype("f4")
    rows, columns = np.triu_indices(len(waves))
    found = []
    for some in in_chunks(len(small), 4096):  # Mirroring changes only these coefficients' signs.
        sizes = np.abs(waves @ small[some].astype("f4") @ waves.T)
        one, other = sizes[:, rows, columns], sizes[:, columns, rows]
        found.append(np.hstack([np.maximum(one, other), np.minimum(one, other)]))
    points = np.concatenate(found) * np.tile(rows + columns, 2).astype("f4")
    points = unit(points)
    return unit(points - points.mean(axis=0))


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For pairs of thumbnails, how well their edges agree once aligned; 0 for no copies."""
    found = np.zeros(len(first))
    for rows in in_chunks(len(first), 1024) if len(first) else ():
        fixed, moved = first[rows].astype("f4"), second[rows].astype("f4")
        ways = np.stack(
            [np.rot90(one, k, (1, 2)) for one in (moved, moved[..., ::-1]) for k in range(4)]
        )
        rough = np.einsum("wnk,nk->wn", outlines(ways), outlines(fixed))
        near = np.flatnonzero(rough.max(axis=0) >= _ROUGHLY)
        found[rows[near]] = _aligned(fixed[near], ways[rough.argmax(axis=0)[near], near])
    return np.where(found >= _SAME_DETAIL, found.clip(max=1), 0)


def _aligned(fixed: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Fits a scale and a shift along each axis (Lucas and Kanade, 1981), coarsely at first."""
    grid = np.linspace(-1, 1, SIDE, dtype="f4")
    fits = np.zeros((len(fixed), 4), "f4")
    for blur in np.geomspace(1.5, 0.7, _ROUNDS).tolist():
        down, rows = _sampler(grid, fits[:, :2], blur)
        across, columns = _sampler(grid, fits[:, 2:], blur)
        (plain,), _ = _sampler(grid, np.zeros((1, 2), "f4"), blur)
        inside = rows[:, :, None] & columns[:, None]
        wanted, warped = plain @ fixed @ plain.T, down @ moved @ across.swapaxes(1, 2)
        dy, dx = (
            slope * inside / (grid[1] - grid[0]) for slope in np.gradient(warped, axis=(1, 2))
        )
        slopes = np.stack([dy * grid[:, None], dy, dx * grid, dx], 1).reshape(len(fits), 4, SIDE**2)
        normal = slopes @ slopes.swapaxes(1, 2) + np.eye(4, dtype="f4")
        step = np.linalg.solve(normal, slopes @ (wanted - warped).reshape(len(fits), SIDE**2, 1))
        fits = (fits + step[..., 0]).clip(-_MOST_TRIMMED, _MOST_TRIMMED)
    return np.einsum("nk,nk->n", _edges(wanted, inside), _edges(warped, inside))


def _sampler(grid: np.ndarray, fits: np.ndarray, blur: float) -> tuple[np.ndarray, np.ndarray]:
    """Matrices that scale and shift an axis, and which of its places stay within the picture."""
    places = grid * (1 + fits[:, :1]) + fits[:, 1:]
    distances = (places.clip(-1, 1)[..., None] - grid) / (blur * (grid[1] - grid[0]))
    weights = np.exp(-np.minimum(distances**2 / 2, 30))
    return weights / weights.sum(axis=-1, keepdims=True), np.abs(places) < 1.02


def _edges(images: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Fine detail, which two pictures of one kind do not share, as unit vectors."""
    around = images[:, :-2, 1:-1] + images[:, 2:, 1:-1] + images[:, 1:-1, :-2] + images[:, 1:-1, 2:]
    detail = 4 * images[:, 1:-1, 1:-1] - around
    detail *= inside[:, :-2, :-2] & inside[:, 2:, 2:]
    return unit(detail.reshape(len(images), (SIDE - 2) ** 2))
