"""A run's outputs for picture files, with as little decoding and computing as the cache allows."""

import contextlib
import itertools
import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from libml.data.given import Pictures
from libml.data.packs import pixel_key
from libml.data.pictures import listed
from libml.data.reuse import Seen, remember, seen_before, stamps_of
from libml.data.survey import blank_warning, is_blank
from libml.inference.saved_run import Predictions, SavedRun
from libml.utils.console import counted, warn
from libml.utils.errors import UserError
from libml.utils.files import cache_root
from libml.utils.rows import in_chunks, spread_out

_AT_ONCE = 50_000  # Images whose features are in memory.
_PIXELS_HELD = 1 << 29  # Bytes. Pictures beyond these are decoded twice.
# A batch is unlike the training images if that share of it is remote, where a tenth is usual. Of 20
# usual images, that many are so by chance once in 2,000 times.
_UNLIKE, _FEWEST_COMPARED, _MOST_COMPARED = 0.4, 20, 256


def outputs_of_files(
    run: SavedRun, paths: list[str]
) -> tuple[list[str], np.ndarray, Predictions, dict[str, str]]:
    """The readable files, their keys, their outputs with no embeddings, and the others' causes."""
    files = _Files(run, paths)
    batches, sample, step, count = [], [], math.ceil(len(paths) / _MOST_COMPARED), 0
    with contextlib.redirect_stdout(sys.stderr):
        for one in files.by_features() if run.network.frozen else files.by_network():
            sample.append(one.embeddings[-count % step :: step].copy())
            batches.append(one._replace(embeddings=one.embeddings[:, :0].copy()))
            count += len(one.logits)
    if not files.seen:
        raise UserError(listed(files.pictures.unreadable))
    done = sorted(files.seen)
    if blank := [paths[number] for number in done if files.seen[number].blank]:
        warn(blank_warning(blank, len(done)))
    warn_if_unlike(run, np.concatenate(sample))
    keys = np.array([files.seen[number].key for number in done], np.uint64)
    return [paths[n] for n in done], keys, Predictions.joined(batches), files.pictures.unreadable


def warn_if_unlike(run: SavedRun, embeddings: np.ndarray) -> None:
    """A change of camera moves all images a little, and may make none of them an outlier."""
    detector = run.checkpoint.detector
    if not detector or min(len(embeddings), detector.examples.shape[1]) < _FEWEST_COMPARED:
        return
    some = embeddings[spread_out(np.arange(len(embeddings)), _MOST_COMPARED)]
    if (share := detector.remote_share(some)) >= _UNLIKE:
        warn(
            f"These images are unlike the run's training images: {share:.0%} lie farther from them "
            "than nine in ten of those do from each other. After a change of camera, light or "
            "place, the run's accuracy does not hold. Label some of these, and `evaluate` it."
        )


class _Files:
    """Files go by their positions among the paths, and their outputs come in that order."""

    def __init__(self, run: SavedRun, paths: list[str]) -> None:
        self._run, self._paths = run, paths
        self.pictures = Pictures(paths, run.sizing)
        self.pictures.as_for_a_run(run.shape)
        self.seen: dict[int, Seen] = {}

    def by_network(self) -> Iterator[Predictions]:
        """Every picture is decoded, and goes through the network."""
        decoded = self._decoded(list(self.pictures.headers), "predicting")
        return self._run.of_images(pixels for _, pixels in decoded)

    def by_features(self) -> Iterator[Predictions]:
        """Only new files are decoded, and only new pictures go through the backbone."""
        run, numbers, root = self._run, list(self.pictures.headers), cache_root(self._run.cache_dir)
        paths = [self._paths[number] for number in numbers]
        stamps = dict(zip(numbers, stamps_of(paths, run.shape, self.pictures.sizing), strict=True))
        known = seen_before(root, list(stamps.values()))
        self.seen |= {number: known[stamp] for number, stamp in stamps.items() if stamp in known}
        new = [number for number in numbers if number not in self.seen]
        decoded = self._decoded(new, "decoding")
        held = dict(itertools.islice(decoded, _PIXELS_HELD // math.prod(run.shape)))
        for _ in decoded:
            pass
        remember(root, {stamps[number]: self.seen[number] for number in new if number in self.seen})
        done = np.array(sorted(self.seen), int)
        for places in in_chunks(len(done), _AT_ONCE) if len(done) else ():
            yield run.of_features(self._features(done[places], held))

    def _features(self, numbers: np.ndarray, held: dict[int, np.ndarray]) -> np.ndarray:
        def images(places: np.ndarray) -> Iterator[np.ndarray]:
            wanted = numbers[places].tolist()
            again = self.pictures.pixels(self._run.shape, [n for n in wanted if n not in held])
            for number in wanted:
                pixels = held[number] if number in held else next(again, (0, np.empty(0)))[1]
                if pixel_key(pixels.tobytes()) != self.seen[number].key:
                    raise UserError(f"{self._paths[number]} changed while it was read. Try again.")
                yield pixels

        keys = np.array([self.seen[number].key for number in numbers.tolist()], np.uint64)
        return self._run.cache(self._run.cache_dir).features(keys, images)

    def _decoded(self, numbers: Sequence[int], doing: str) -> Iterator[tuple[int, np.ndarray]]:
        decoded = self.pictures.pixels(self._run.shape, numbers)
        for number, pixels in counted(decoded, len(numbers), doing):
            self.seen[number] = Seen(pixel_key(pixels.tobytes()), is_blank(pixels))
            yield number, pixels
