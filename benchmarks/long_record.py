"""The CPU seconds of opening a pile whose record has 50,000 events, and of undoing one.

python -m benchmarks.long_record

It needs `merced` under $ML_DATA. Each event is an answer for one of its 2100 images.
"""

import contextlib
import json
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.folders import folder

_EVENTS, _TAGS = 50_000, 17


@contextlib.contextmanager
def _timed(what: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{what}: {time.process_time() - start:.2f} CPU seconds", flush=True)


def long_record(tags: bool) -> None:
    """The record repeats the answers of one real event, image by image."""
    generator, kind = np.random.default_rng(0), "tags" if tags else "classes"
    with folder("merced", 1) as one:
        pile = one.open(tags=tags)
        own = {k: generator.choice(_TAGS, 3).tolist() for k in sorted(set(one.truth.values()))}
        pile.answer({path: own[name] if tags else name for path, name in one.truth.items()})
        record = pile.folder / "answers.jsonl"
        rows = json.loads(record.read_text().splitlines()[-1])["images"]
        pile.undo()
        with record.open("a") as file:
            for row in generator.integers(len(rows), size=_EVENTS):
                print(json.dumps({"do": "answer", "images": [rows[row]]}), file=file)
        pile.answer({next(iter(one.truth)): [] if tags else None})  # Undoing it needs a new fit.
        with _timed(f"{kind}, opening"):
            pile = one.open()
        with _timed(f"{kind}, undo"):
            pile.undo()


if __name__ == "__main__":
    long_record(tags=False)
    long_record(tags=True)
