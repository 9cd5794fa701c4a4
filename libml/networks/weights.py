"""Finds a pretrained network's file of weights, at huggingface.co or on the disk."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from libml.networks.pretrained import CONVNETS, SIGLIP, TRANSFORMERS, Family
from libml.networks.settings import NetworkSettings
from libml.utils.console import announce
from libml.utils.errors import UserError, explained
from libml.utils.receipts import keep, kept

_FILE, TOKENIZER = "model.safetensors", "spiece.model"


def read_weights(arch: str, source: str, prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays at `--weights` whose names begin so, as they are stored."""
    with _opened(arch, source) as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names if name.startswith(prefix)}


def part_names(family: Family, blocks: int) -> dict[str, str]:
    """From our name for each of a transformer's parts to that in its file."""
    return {
        ours.format(number): family.prefix + theirs.format(number)
        for ours, theirs in family.parts.items()
        for number in range(blocks)
    }


def backbone_of(settings: NetworkSettings) -> dict[str, str]:
    """The `file` and `sha256` of any weights that checkpoints leave out, and their `rounding`."""
    if not settings.frozen_backbone():
        return {}
    path = located(settings.arch, settings.weights).absolute()
    rounding = {"rounding": "int8"} if settings.quantized() else {}
    return {"file": str(path), "sha256": sha256_of(settings)} | rounding


def sha256_of(settings: NetworkSettings) -> str:
    """Of the file of weights."""
    path = located(settings.arch, settings.weights).absolute()
    with explained(f"Cannot read the weights {path}"):
        return _sha256(path, path.stat().st_ino, path.stat().st_ctime_ns)


def refuse_further_parts(settings: NetworkSettings) -> None:
    """The weights of a larger or a modified network would load, and give wrong features."""
    if not (settings.weights and settings.pretrained()):
        return
    with _opened(settings.arch, settings.weights) as file:
        names = file.keys()
    if published := TRANSFORMERS.get(settings.arch):
        parts = map(re.escape, part_names(published.family, published.blocks).values())
        known = rf"({'|'.join(parts)})(\.weight|\.bias)?|{published.family.unused}"
    else:
        known = CONVNETS[settings.arch].arrays
    if others := sorted(name for name in names if not re.fullmatch(known, name)):
        raise UserError(
            f"--weights are those of another network: {settings.arch} has no place for "
            f"{others[0]}, so its features would be wrong."
        )


def remember_place(backbone: dict[str, str]) -> None:
    """Checkpoints hold no whole paths, so one that is taken out of its folder needs this."""
    if backbone:
        keep("weights", backbone["sha256"], backbone["file"])


def identity_of(backbone: dict[str, str]) -> list[str]:
    """The parts of `backbone_of` that decide the features."""
    return [backbone[key] for key in ("sha256", "rounding") if key in backbone]


@functools.cache
def _sha256(path: Path, *_state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def found_again(settings: NetworkSettings, backbone: dict[str, str]) -> str:
    """The `--weights` that give a saved run its `backbone`, from any folder or machine."""
    if not backbone or not settings.frozen_backbone():
        return settings.weights
    pinned = TRANSFORMERS.get(settings.arch)
    published = pinned is not None and backbone["sha256"] == pinned.sha256
    last_seen = kept("weights", backbone["sha256"]) or backbone["file"]
    for source in dict.fromkeys([backbone["file"], last_seen, settings.weights, *[""] * published]):
        if source and not source.startswith("hf://") and not Path(source).expanduser().exists():
            continue
        found = backbone_of(NetworkSettings.of(vars(settings) | {"weights": source}))
        if found["sha256"] == backbone["sha256"]:
            return found["file"]
    raise UserError(
        f"This run needs the weights that it was trained with, and {backbone['file']} is gone or "
        f"has changed. Put the file with SHA-256 {backbone['sha256']} at that path."
    )


def located(arch: str, source: str, name: str = _FILE) -> Path:
    """The file of weights, or another that lies beside it. It is downloaded if need be."""
    if source and not source.startswith("hf://"):
        path = Path(source).expanduser()
        return path / name if path.is_dir() else path if name == _FILE else path.with_name(name)
    from huggingface_hub import hf_hub_download

    pinned = TRANSFORMERS.get(arch)
    repository = source.removeprefix("hf://") or (pinned or CONVNETS[arch]).repository
    pinned = pinned if pinned and pinned.repository == repository else None
    revision = pinned.revision if pinned else None
    try:
        # Otherwise the hub is asked first, and a node with no internet waits for its time-out.
        with contextlib.suppress(FileNotFoundError):
            return Path(hf_hub_download(repository, name, revision=revision, local_files_only=True))
        if pinned and name == _FILE:
            announce(f"Downloading {repository} from huggingface.co, once: {pinned.megabytes} MB")
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:
        size = f" ({pinned.megabytes} MB)" if pinned and name == _FILE else ""
        words = f", or with {TOKENIZER} as --names_weights" * (arch == SIGLIP)
        with explained(
            f"Cannot download hf://{repository}. If this machine is offline, get https://"
            f"huggingface.co/{repository}/resolve/{revision or 'main'}/{name}{size} on another "
            f"one, and give its folder as --weights{words}",
            Exception,
        ):
            raise error


@contextlib.contextmanager
def _opened(arch: str, source: str) -> Iterator[Any]:
    import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
    from safetensors import safe_open

    path = located(arch, source)
    with explained(f"Cannot read the weights {path}, which must be safetensors", Exception):
        yield safe_open(path, "numpy")
