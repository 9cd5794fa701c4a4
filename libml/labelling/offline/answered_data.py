"""A data set with its pile's answers in place of its own labels, as `suggest` writes it."""

from dataclasses import replace

import numpy as np

from libml.data.dataset import Dataset
from libml.data.source import CHECK, NO_CLASS, in_order
from libml.labelling.answers import AnswerStore
from libml.labelling.record.state import PileState
from libml.utils.rows import UNLABELED


def with_answers(data: Dataset, pile: AnswerStore, state: PileState) -> Dataset:
    """Held-out images stay held out, and so does the random sample that the pile has reserved."""
    source, given = data.source, data.answers()
    images = np.array([pile.images.at_path[file.path] for file in pile.images.files])
    rows, train = np.arange(len(images)), len(source.train_labels)
    held_out, has_label = np.isin(rows, data.valid) | (rows >= train), np.array(given) != ""
    sampled = np.isin(rows, source.marks.get(CHECK, []))
    sampled |= np.isin(images, list(pile.reserved())) & ~has_label & ~held_out
    held_out &= ~sampled
    # A copy of a held-out image would carry its label into training.
    hidden = np.isin(images, images[held_out | sampled]) & ~(held_out | sampled | has_label)

    def label(row: int, image: int) -> str:
        if hidden[row] or not state.times[image]:
            return given[row]
        answer = state.answer_of(image)
        return str(answer) if answer else given[row] if held_out[row] else ""

    names = np.array([label(row, image) for row, image in enumerate(images.tolist())], object)
    trained = (names != "") & ~held_out & ~sampled
    marked = trained & (names == NO_CLASS)
    classes = in_order(set(names[trained & ~marked]))
    others = in_order(set(names[(names != "") & ~trained]).difference(classes))
    numbers = {name: number for number, name in enumerate(classes + others)}
    labels = np.array([numbers.get(name, UNLABELED) for name in names], np.int32)
    labels[marked] = UNLABELED
    marks = {CHECK: rows[sampled].tolist(), NO_CLASS: rows[marked].tolist()}
    return replace(
        data,
        source=replace(
            source,
            classes=classes,
            untrained_classes=others,
            train_labels=labels[:train],
            test_labels=labels[train:],
            marks=marks,
        ),
        labeled=rows[trained & ~marked],
        unlabeled=rows[~held_out & ~marked],
        valid=rows[(held_out | (sampled & (names != ""))) & (rows < train)],
        no_class=numbers.get(NO_CLASS, UNLABELED),
    )
