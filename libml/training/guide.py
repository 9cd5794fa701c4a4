"""`--guide`: a run on frozen features gives a longer run its last layer and its first guesses."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from libml.backend.variables import variables_in
from libml.backend.workers import join_workers
from libml.data.dataset import Dataset
from libml.data.source import CHECK
from libml.embeddings.cache import ImageLoader
from libml.embeddings.outliers import OutlierDetector
from libml.embeddings.pool import Pool
from libml.networks.classifier import Classifier
from libml.networks.embedding import embedded, embedder, embeddings_of
from libml.store.checkpoints import Checkpoint
from libml.store.migrations import EARLIER_CLASSIFIER
from libml.training.evaluation import outcome
from libml.training.method import configuration_of, load_method, schema_of
from libml.training.pools import Pools
from libml.training.settings import StartSettings
from libml.utils.console import headed, muted, note
from libml.utils.rows import UNLABELED, spread_out

if TYPE_CHECKING:
    from libml.model import Model
    from libml.training.trainer import Trainer

_MOST_REFITTED = 10_000  # Images of each kind. Each costs a pass through the network.


def guide_of(model: Model, name: str) -> Model:
    """The very model that the method of that name has with --preset=frozen on this one's data."""
    schema = schema_of(method := load_method(name))
    flags = map(schema.base_flag, ("preset", "frozen", "dropout", "lora", "patches"))
    own = method.defaults("frozen") | {"preset": "frozen"}
    fitting = configuration_of(model).shared_with(schema, ("turn", "self_train"))
    return model.companion(method, **{flag: own[flag] for flag in flags}, **fitting)


@dataclass(frozen=True)
class Guidance:
    """What a guide hands on."""

    features: Dataset
    head: list[np.ndarray]  # The kernel and the bias. Only the chief's are trained ones.
    rows: list[int]  # Unlabelled images that are trained on as if they had these `labels`.
    labels: list[int]
    outliers: list[int]  # Unlabelled images that are left out.
    suited: bool  # Whether the published features suit the classes, and are best left alone.

    @classmethod
    def of(
        cls, classifier: Classifier, features: Dataset, settings: StartSettings, pools: Pools
    ) -> Guidance:
        """From the guide's trained last layer and its data."""
        head, chosen = classifier.averaged_head(), None
        if (workers := join_workers()).chief:
            pool = pools.of(classifier, features)
            trust, suited = settings.trust, settings.fall_back and _summary_suits(pool)
            outlier = pool.strays() if trust else pool.marked
            others = pool.index[(pool.labels == UNLABELED) & ~outlier]
            chosen = *_surest(features, others, head, trust), pool.index[outlier].tolist(), suited
        return cls(features, head, *workers.from_chief(chosen))

    def beats(self, classifier: Classifier, data: Dataset) -> bool:
        """Whether it is better than the adapted classifier.

        Validation images decide if their verdict exceeds its standard error. A sample for checking
        has no say, since a promise rests on it.
        """
        rows = np.setdiff1d(data.valid, data.source.marks.get(CHECK, [])).astype(int)
        lead = differing = 0
        if len(rows) and join_workers().chief:
            adapted = embeddings_of(classifier, data.source.train_images, rows)
            models = (
                (self.features.source.train_images[rows], self.head),
                (adapted, classifier.averaged_head()),
            )
            own, other = (
                (points @ kernel + bias).argmax(axis=1) == data.source.train_labels[rows]
                for points, (kernel, bias) in models
            )
            lead, differing = int(own.sum() - other.sum()), int((own != other).sum())
        return join_workers().from_chief(lead > 0 if lead**2 > differing else self.suited)

    def take_over(self, classifier: Classifier) -> None:
        """Make the classifier the guide's again."""
        classifier.forget()
        _load_chiefs_head(classifier, self.head)

    def applied_to(self, data: Dataset) -> Dataset:
        """The data that batches are drawn from."""
        labels = data.source.train_labels.copy()
        labels[self.rows] = self.labels
        return replace(
            data,
            source=replace(data.source, train_labels=labels),
            labeled=np.union1d(data.labeled, self.rows).astype(int),
            unlabeled=np.setdiff1d(data.unlabeled, self.outliers).astype(int),
        )


class Guide:
    """The frozen run that comes first."""

    def __init__(self, trainer: Trainer, settings: StartSettings) -> None:
        self.trainer, self._settings = trainer, settings
        self.takes_earlier = False  # A run that an earlier release began keeps its guide.

    @functools.cached_property
    def guidance(self) -> Guidance:
        """A resumed run needs it too, and finds the guide's run finished."""
        trainer, settings = self.trainer, self._settings
        features = trainer.load()
        with muted():
            ignored = [EARLIER_CLASSIFIER] if self.takes_earlier else []
            # A sweep's runs may share it.
            folder = trainer.run(trainer, wait=True, ignored=ignored)
        classifier = trainer.build(features).classifier
        if join_workers().chief:
            Checkpoint.find(str(folder.path)).restore(variables_in({"classifier": classifier}))
        guidance = Guidance.of(classifier, features, settings, trainer.pools)
        trusted = f"; {len(guidance.rows):,} of its guesses count as labels" * bool(guidance.rows)
        result = outcome(folder.experiment, folder.reports[-1], trainer.settings.folder.hide_test)
        headed("Guide", f"{settings.guide} --preset=frozen: {result}{trusted}")
        if guidance.suited:
            note(
                "The published features suit these classes, and adapting then tends to harm them. "
                "Unless validation images show a gain, the run ends on the guide's model "
                "(--nofall_back keeps the adapted one)."
            )
        return guidance

    def finish(
        self, classifier: Classifier, data: Dataset, with_detector: bool, guidance: Guidance | None
    ) -> OutlierDetector | None:
        """Leave the better model in the classifier. A fold has its own `guidance`."""
        settings, chief, pools = self._settings, join_workers().chief, Pools()
        learnt = None
        if chief and (settings.refit or with_detector):
            learnt = as_learnt(classifier, data, with_detector or self.trainer.uses_the_pool())
        if chief and settings.refit and self.trainer.settings.normalizes_turns:
            _normalize_turns(pools, classifier, data, self.trainer.uses_the_pool())
        if settings.refit:
            self._refit(classifier, learnt, pools)
        if settings.fall_back and (start := guidance or self.guidance).beats(classifier, data):
            start.take_over(classifier)
            learnt, pools = start.features if chief else None, self.trainer.pools
            if not guidance:
                headed("Kept", "the guide's model, as the better one (see --fall_back)")
        return (
            OutlierDetector.fit(pools.of(classifier, learnt)) if learnt and with_detector else None
        )

    def _refit(self, classifier: Classifier, learnt: Dataset | None, pools: Pools) -> None:
        """Make the averaged weights the run's own, under a last layer that the guide fits to them.

        This also undoes the shift between training on some patches and predicting from all. Only
        the chief has what was `learnt`.
        """
        classifier.averaged()
        fitted = self.trainer.fit_fold(learnt, learnt.labeled[:0], pools) if learnt else None
        _load_chiefs_head(classifier, fitted.averaged_head() if fitted else [])

    def without(self, hidden: np.ndarray) -> Guidance:
        """What it would be if those images had no labels."""
        features, pools = self.trainer.load(), self.trainer.pools
        classifier = self.trainer.fit_fold(features, hidden, pools)
        return Guidance.of(classifier, features.hiding(hidden), self._settings, pools)


def as_learnt(classifier: Classifier, data: Dataset, with_pool: bool) -> Dataset:
    """The labelled images as the averaged weights embed them, and if wanted some others."""
    rows = data.labeled
    for others in (data.never_labeled, data.marked) if with_pool else ():
        rows = np.append(rows, spread_out(data.in_order(others), _MOST_REFITTED))
    embeddings = embeddings_of(classifier, data.source.train_images, rows, exact=False)
    return data.embedded(rows, embeddings, data.labeled)


def _normalize_turns(pools: Pools, classifier: Classifier, data: Dataset, with_pool: bool) -> None:
    """As the averaged weights see turns."""
    network = embedder(classifier, exact=False)

    def embed(keys: np.ndarray, images: ImageLoader) -> np.ndarray:
        return np.stack(list(embedded(network, data.shape, images(np.arange(len(keys))))))

    pools.normalize_turns(data, with_pool, embed, classifier.description.layer_groups)


def _load_chiefs_head(classifier: Classifier, head: list[np.ndarray]) -> None:
    """Other workers may have none."""
    shared = join_workers().arrays_from_chief(dict(zip(classifier.head, head, strict=False)))
    classifier.load_head(map(shared.__getitem__, classifier.head))


def _summary_suits(pool: Pool) -> bool:
    """Whether neighbours share a guess more often by the first layer group than by any other.

    That is the network's own summary of an image. If earlier blocks do better, the images are
    unlike those that it was trained on, and it has something to learn.
    """
    if len(names := list(pool.space.layer_groups)) < 2 or not pool.can_guess():
        return False
    guesses = pool.guess().probabilities.argmax(axis=1)
    first, *rest = ((guesses[pool.space.links(n).others] == guesses[:, None]).mean() for n in names)
    return bool(first > max(rest))


def _surest(
    data: Dataset, rows: np.ndarray, head: list[np.ndarray], share: float
) -> tuple[list[int], list[int]]:
    from scipy.special import log_softmax

    scores = log_softmax((data.source.train_images @ head[0] + head[1])[rows].astype(float), axis=1)
    order = np.argsort(-scores.max(axis=1), kind="stable")
    rows, labels = rows[order], scores.argmax(axis=1)[order]
    kept = np.zeros(len(rows), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        kept[members[: int(share * len(members))]] = True
    return rows[kept].tolist(), labels[kept].tolist()
