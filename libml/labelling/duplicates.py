"""The pairs of a pile's images that show the same picture."""

from collections.abc import Iterable

import numpy as np

from libml.data.copies import likeness, outlines, signatures, thumbnails
from libml.embeddings.layer_groups import general
from libml.embeddings.neighbors import Neighbors, nearest
from libml.embeddings.space import EmbeddingSpace
from libml.utils.rows import in_chunks, unit

_ALIKE, _SAME_PIXELS, _SAME_FEATURES = 0.6, 0.95, 0.97  # Cosines.
_BY_FEATURES, _BY_PIXELS = 3, 2  # The nearest others that each image is compared with.


def near_duplicates(images: Iterable[np.ndarray], space: EmbeddingSpace) -> list[np.ndarray]:
    """Pairs of positions among the space's images, and how alike they are, up to 1."""
    return space.kept("copies", lambda: _found(thumbnails(images), space))


def _found(small: np.ndarray, space: EmbeddingSpace) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours by features count if their pixels agree roughly, as in a burst of photos. Features
    change when a picture is turned or blurred, so neighbours by pixels are compared too.
    """
    links = space.links(general(space.layer_groups))
    close, cosines = _pairs(links, _BY_FEATURES, _ALIKE)
    pixels = np.concatenate(
        [_correlations(*small[close[some].T]) for some in in_chunks(len(close), 8192)]
    )
    bursts = (pixels >= _SAME_PIXELS) | ((cosines >= _SAME_FEATURES) & (pixels >= 0.5))

    found = [
        _pairs(nearest(of(small), _BY_PIXELS), _BY_PIXELS, 0)[0] for of in (signatures, outlines)
    ]
    pairs = np.unique(np.sort(np.concatenate([close, *found])), axis=0)
    scores = np.concatenate(
        [likeness(*small[pairs[some].T]) for some in in_chunks(len(pairs), 8192)]
    )
    return (
        np.concatenate([close[bursts], pairs[scores > 0]]),
        np.concatenate([cosines[bursts].clip(max=1), scores[scores > 0]]),
    )


def _pairs(links: Neighbors, most: int, least: float) -> tuple[np.ndarray, np.ndarray]:
    places, ranks = np.nonzero(links.cosines[:, :most] >= least)
    return np.column_stack([places, links.others[places, ranks]]), links.cosines[places, ranks]


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of pairs of thumbnails, as they are or mirrored."""
    flat = [
        one.reshape(len(one), first.shape[-1] ** 2).astype("f4")
        for one in (first, second, second[..., ::-1])
    ]
    own, *others = (unit(one - one.mean(axis=1, keepdims=True)) for one in flat)
    return np.einsum("nk,wnk->wn", own, np.stack(others)).max(axis=0)
