"""How well a run's tags match those of some images, as its folder keeps it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from libml.embeddings.tag_scores import TagScore, in_words
from libml.stats.intervals import Gain
from libml.utils.console import headed, printable, say
from libml.utils.files import read_json, write_json

_FOLDER = Path("stats/tags")


class TagEvaluation(NamedTuple):
    """Such a run has one checkpoint, so these never go out of date."""

    remark: str  # Which images they are.
    scores: list[TagScore]
    gain: Gain | None = None  # Over the labels alone, if training measured that.

    @classmethod
    def every(cls, run: Path) -> dict[str, TagEvaluation]:
        """By the names that they were written under."""
        found = {path.stem: read_json(path) for path in sorted((run / _FOLDER).glob("*.json"))}
        return {
            name: cls(
                one["remark"],
                [TagScore(**score) for score in one["scores"]],
                Gain(*one["gain"]) if one.get("gain") else None,
            )
            for name, one in found.items()
        }

    def write(self, run: Path, name: str) -> None:
        """Keep it in the run's folder."""
        stored: dict[str, object] = {
            "remark": self.remark,
            "scores": [one._asdict() for one in self.scores],
        }
        write_json(run / _FOLDER / f"{name}.json", stored | {"gain": self.gain})

    def __str__(self) -> str:
        return f"{in_words(self.scores)} on {self.remark}"

    def show(self) -> None:
        """Print the mean, and each tag's figures."""
        headed("Tags", str(self))
        heads = "  images", "  average precision", "  precision", "  recall"
        for *cells, tag in [(*heads, "tag"), *((*one.cells(), one.tag) for one in self.scores)]:
            row = "".join(cell.rjust(len(head)) for cell, head in zip(cells, heads, strict=True))
            say(f"{row}  {printable(tag)}")
