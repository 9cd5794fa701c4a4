"""`fewlabels cache`: shows what the cache holds, and clears it."""

from collections.abc import Iterator
from pathlib import Path

from libml.utils.console import in_bytes, say
from libml.utils.errors import UsageError, explained
from libml.utils.files import cache_root
from libml.utils.partials import remove

_16, _32 = "[0-9a-f]" * 16, "[0-9a-f]" * 32
# `--cache_dir` may hold other things too, so only what is named as the cache names it counts.
_KINDS = {
    "images": (
        "decoded pictures, and each data set's labels",
        (
            *(f"*-{_16}/meta.json", f".*-{_16}.*.partial", f"pixels/*x*x*/{_32}.*"),
            *(f"files/{_32}.npz", f"records/{_16}.npz"),
        ),
    ),
    "features": (
        "what a backbone makes of each picture; slow to make again",
        (f"features/*-{_16}", f"models/*-{_16}.npz", f"predicted/{_32}.npz"),
    ),
    "arrays": (
        "images given to train() in Python, or inside Parquet files",
        (f"arrays/{_16}", f"arrays/images/{_32}.npy"),
    ),
}
REMADE = "images", "features"  # These come back by themselves when they are needed.


def cache(cache_dir: str, cleared: list[str]) -> None:
    """Delete those kinds, and print the size of each kind."""
    if unknown := [kind for kind in cleared if kind not in _KINDS]:
        raise UsageError(f"The cache has {', '.join(_KINDS)}, and no {unknown[0]}.")
    root = cache_root(cache_dir)
    with explained(f"Cannot clear the cache {root}"):
        for path in [path for kind in cleared for path in _paths(root, kind)]:
            remove(path)
    say(str(root))
    with explained(f"Cannot read the cache {root}"):
        for kind, (meaning, _) in _KINDS.items():
            files = (file for path in _paths(root, kind) for file in [path, *path.rglob("*")])
            size = sum(file.lstat().st_size for file in files if file.is_file())
            say(f"{in_bytes(size) if size else 'empty':>9}  {kind:<8}  {meaning}")


def _paths(root: Path, kind: str) -> Iterator[Path]:
    for pattern in _KINDS[kind][1]:
        yield from (
            path.parent if path.name == "meta.json" else path for path in root.glob(pattern)
        )
