"""Finds groups that nobody has named: clumps of images that are nearly alike.

benchmarks/README.md says how the constants were chosen.
"""

import numpy as np

from libml.embeddings.layer_groups import general
from libml.embeddings.pool import Pool
from libml.embeddings.space import EmbeddingSpace
from libml.utils.rows import UNLABELED, in_chunks, spread_out

# Tuned. Clumps of a group's own size cut many groups in two, and still flatter the accuracy.
_IMAGES_A_CLUMP, _FEWEST_CLUMPS = 25, 10
_MOST_CLUSTERED = 4000  # Images. The others go with the nearest of these.
# Tuned limits of `sparseness`. Above the first, a pile's clumps are just its classes. Every pile
# without groups that was tried lay well above the second.
MAYBE_GROUPED, SURELY_GROUPED = 0.55, 0.4


def sparseness(pool: Pool) -> float:
    """A typical labelled image's distance to its nearest neighbour, over that to its class."""
    from scipy.sparse import csr_array  # Slow to import.

    known = np.flatnonzero(pool.labels != UNLABELED)
    known = known[np.bincount(pool.labels[known])[pool.labels[known]] > 1]
    if not len(known):
        return 1.0
    points, labels = pool.space.points()[known].astype(float), pool.labels[known]
    sums = csr_array((np.ones(len(known)), (labels, np.arange(len(known))))) @ points
    cosines = (np.vecdot(points, sums[labels]) - 1) / (np.bincount(labels)[labels] - 1)
    nearest = pool.space.links(general(pool.space.layer_groups)).cosines[known, 0]
    return float(np.median((1 - nearest) / (1 - cosines).clip(1e-6)))


def clumps(space: EmbeddingSpace, fewest: int = 0) -> np.ndarray:
    """Each image's cluster, by Ward's method."""
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial.distance import squareform

    points = space.points().astype(np.float32)
    some = points[spread_out(np.arange(len(points)), _MOST_CLUSTERED)]
    distances = squareform(np.sqrt((2 - 2 * some @ some.T).clip(0)), checks=False)
    count = max(len(points) // _IMAGES_A_CLUMP, _FEWEST_CLUMPS, fewest)
    found = fcluster(ward(distances), count, "maxclust")
    chunks = in_chunks(len(points), 1024)
    return found[np.concatenate([(points[rows] @ some.T).argmax(axis=1) for rows in chunks])]
