"""`predict --min_accuracy`: which images a checked sample vouches for, if it vouches for any."""

import numpy as np

from libml.inference.checked import Checked
from libml.inference.saved_run import Predictions
from libml.inference.selective_prediction import Ranked, short_classes
from libml.store.seen_images import TrainingImages
from libml.utils.console import tell, warn
from libml.utils.errors import UserError

_BY_CHANCE = 1e-4  # A random sample is refused this rarely by each comparison with its pile.
_DRAW = "Draw a sample from these very images with `fewlabels suggest --random`."


def promised(
    keys: np.ndarray,
    outputs: Predictions,
    answered: np.ndarray,
    checked: Checked,
    seen: TrainingImages | None,
    percent: float,
) -> np.ndarray:
    """Whether each image that is not `answered` gets the run's label. It prints the promise."""
    count, sample, accuracy = len(keys), checked.sample, percent / 100
    if checked.picked:
        raise UserError(
            f"No promise can be made, since the labels of {checked.name} were picked, and not "
            f"drawn at random. {_DRAW} If they were random, give their rows the split check."
        )
    keys, outputs, wrong = _with_sample(keys, outputs, checked)
    answered = np.append(answered, np.ones(len(keys) - count, bool))
    # An image that could not have been drawn is not covered.
    covered = (wrong >= 0) | np.isin(keys, sample.keys) | ~answered
    if checked.pile is not None:
        covered &= np.isin(keys, checked.pile)
    sureness = sureness_of(keys, outputs, seen)
    order = np.flatnonzero(covered)[np.lexsort([keys[covered], -sureness[covered]])]
    doubt = float((1 - outputs.confidence()[order]).sum() / max(len(order), 1))
    ranked = Ranked(wrong[order] >= 0, wrong[order] > 0, ~answered[order], doubt)
    if not ranked.checked.any():
        raise UserError(f"No promise can be made: no checked image is among these. {_DRAW}")
    predicted, kept = outputs.predicted(len(checked.classes)), np.zeros(len(keys), bool)
    _refuse_if_unlike(ranked, keys[order], predicted[order], seen)
    right = 1 - ranked.wrong.sum() / ranked.checked.sum()
    tell(f"Checked: {checked.remark} The run gets {right:.1%} of them right.")
    if outside := int((~covered & ~answered).sum()):
        warn(f"{outside:,} images get no label, as they are not in the pile of the sample.")
    kept[order[: (taken := ranked.promised(accuracy))]] = True
    if answered.all():
        tell("Every image has a person's label.")
    elif not taken:
        advice = _advice(ranked, accuracy)
        warn(f"The run labels no image, since {percent:g}% cannot be promised. {advice}")
    else:
        tell(_promise(int((kept & ~answered).sum()), int((~answered).sum()), percent))
        shown, names = kept & (wrong >= 0), [*checked.classes, "no class"]
        short = short_classes(predicted[shown], wrong[shown] == 0, accuracy)
        if some := [f"{names[label]!r} ({good} of {total})" for label, good, total in short]:
            warn(f"Among the checked, these labels are right less often: {', '.join(some[:20])}.")
    return kept[:count]


def _with_sample(
    keys: np.ndarray, outputs: Predictions, checked: Checked
) -> tuple[np.ndarray, Predictions, np.ndarray]:
    """And for each image: 1 if it is a checked mistake, 0 if checked and right, and else -1.

    A sample that was drawn from a table counts as far as it is among the images. Any other is taken
    to be a part of the same pile that was set aside, and is added.
    """
    sample = checked.sample
    if checked.pile is None and len(extra := np.flatnonzero(~np.isin(sample.keys, keys))):
        theirs = Predictions(*(one[extra] for one in sample.outputs))
        theirs = theirs._replace(embeddings=theirs.embeddings[:, :0])
        keys, outputs = np.append(keys, sample.keys[extra]), Predictions.joined([outputs, theirs])
    verdicts, wrong = dict[int, list[bool]](), np.full(len(keys), -1)
    for key, verdict in zip(sample.keys.tolist(), sample.wrong.tolist(), strict=True):
        verdicts.setdefault(key, []).append(verdict)
    for row in np.flatnonzero(np.isin(keys, sample.keys)):  # A copy counts only if it was drawn.
        if left := verdicts[int(keys[row])]:
            wrong[row] = left.pop()
    return keys, outputs, wrong


def sureness_of(keys: np.ndarray, outputs: Predictions, seen: TrainingImages | None) -> np.ndarray:
    """A guess made with the whole pile in view ranks better than the last layer's confidence."""
    confidence = outputs.confidence()
    support = seen.support(keys, outputs.predicted(-2), confidence) if seen else confidence
    return support + 0.1 * confidence


def _refuse_if_unlike(
    ranked: Ranked, keys: np.ndarray, predicted: np.ndarray, seen: TrainingImages | None
) -> None:
    from scipy.stats import fisher_exact, ks_2samp  # Slow to import.

    sample, rest = ranked.checked, ranked.open
    if not rest.any():
        return

    def chance(marks: np.ndarray) -> float:
        table = [[(marks & part).sum(), (~marks & part).sum()] for part in (sample, rest)]
        return fisher_exact(table).pvalue

    if seen and chance(np.isin(keys, seen.keys[seen.pooled])) < _BY_CHANCE:
        raise UserError(
            "No promise can be made, since the run has learnt from the checked images otherwise "
            "than from the rest. Train it again with both among its unlabelled images, as a table "
            "from `fewlabels suggest --random` has them."
        )
    sizes = np.bincount(predicted)
    common = np.argsort(-sizes)[:20]
    by_class = min(chance(predicted == label) for label in common) * len(common)
    if min(by_class, ks_2samp(*map(np.flatnonzero, (sample, rest))).pvalue) < _BY_CHANCE:
        raise UserError(
            "No promise can be made, since the checked images are no random sample of these: the "
            f"run gives them other classes, or is surer of one lot than of the other. {_DRAW}"
        )


def _promise(labelled: int, images: int, percent: float) -> str:
    return (
        f"Labelled: {labelled:,} of {images:,} images with no answer ({labelled / images:.1%}). "
        f"With 95% confidence, at least {percent:g}% of these labels are right, over all classes "
        "together. That assumes that the checked images are a random sample of the same pile, are "
        "labelled correctly, and played no part in choosing the run."
    )


def _advice(ranked: Ranked, accuracy: float) -> str:
    can = ""
    if best := ranked.best(accuracy):
        can = f"--min_accuracy={best[0]} would label {ranked.open[: best[1]].sum():,} images. "
    if more := ranked.more_needed(accuracy):
        return f"{can}Check about {more:,} more images, from `fewlabels suggest --random`."
    return f"{can}More checks would hardly help. Train on more labels."
