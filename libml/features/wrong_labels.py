"""How likely each label is to be wrong, from what the others say about its image."""

import numpy as np

from libml.features.probabilities import softmax

LIKELY, WORTH_A_LOOK = 0.5, 0.05  # Chances from which a label is likely wrong, or doubtful.
_SHARPNESS, _RATES = np.geomspace(0.7, 3, 12), np.geomspace(0.005, 0.4, 16)[:, None]


def chances_of_wrong(left_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`left_out` has each image's probabilities without its label.

    Some share of the labels is taken to be slips, each into any other class alike. That share is
    unknown, and so is how far slips have made the probabilities too timid. This is the posterior
    mean over both. So a label is judged more mildly among others that are nearly all right.
    """
    counts, rows = np.bincount(labels), np.arange(len(labels))
    judged = counts[labels] > 1  # Without its only label, a class cannot be guessed.
    logits = np.log(left_out.astype(float) + 1e-30)
    own = np.stack([softmax(sharpness * logits)[rows, labels] for sharpness in _SHARPNESS])[:, None]
    slip = _RATES * (1 - own) / max(np.count_nonzero(counts) - 1, 1)
    either = slip + (1 - _RATES) * own
    belief = softmax(np.log(either[..., judged]).sum(axis=-1).reshape(1, -1))[0]
    return judged * (belief @ (slip / either).reshape(len(belief), -1))
