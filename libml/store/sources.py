"""What a run is made from beside its settings and data: code, and files of weights."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from libml.augment.own import imported_function, own_functions
from libml.config.imports import imported
from libml.config.settings import base_values
from libml.networks.settings import NetworkSettings
from libml.networks.weights import sha256_of
from libml.store.checkpoints import Checkpoint
from libml.store.code_hash import Code
from libml.store.released import edit_of, is_released, library_files
from libml.store.source_copy import Modules, imported_by
from libml.utils.errors import UserError
from libml.utils.files import digest

EDITS = "fewlabels"
# The kinds of source, but for weights and other runs.
CODE = "method", "guide", "network", "augmentation", EDITS


class Fingerprint(NamedTuple):
    """One source. Its hash is empty if its file is gone."""

    name: str
    hash: str = ""

    def is_same(self, other: "Fingerprint") -> bool:
        """By their contents if both are known, and otherwise by their names."""
        return self.hash == other.hash if self.hash and other.hash else self.name == other.name


Fingerprints = dict[str, Fingerprint]  # By kind.


def named_sources(values: Mapping[str, Any]) -> Fingerprints:
    """The network, the augmentations and the files that the settings name."""
    network, base = NetworkSettings.of(values), base_values(values)
    paths = {"weights": network.pretrained() and network.weights}
    paths |= {kind: base.get(kind, "") for kind in ("start_from", "learn_from")}
    sources = {kind: Fingerprint(os.path.normpath(path)) for kind, path in paths.items() if path}
    if network.own_network():
        sources["network"] = Fingerprint(network.arch)
    if functions := own_functions(values):
        sources["augmentation"] = Fingerprint(", ".join(functions))
    for kind, (name, _) in sources.items():
        with contextlib.suppress(UserError):
            sources[kind] = Fingerprint(name, hash_of(kind, values))
    return sources


def hash_of(kind: str, values: Mapping[str, Any]) -> str:
    """The hash of one of those. Raises UserError if it cannot be read."""
    network = NetworkSettings.of(values)
    if kind == "network":
        return Code(imported(network.arch, f"--arch={network.arch}")).digest
    if kind == "augmentation":
        return digest([Code(imported_function(path)).digest for path in own_functions(values)])
    if kind == "weights":
        return sha256_of(network)
    saved = Checkpoint.find(base_values(values)[kind])
    taken = {k: v for k, v in saved.arrays.items() if k.startswith("classifier/")}
    hashes = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in taken.items()}
    return digest([hashes, saved.classes])


def edited_modules(modules: Modules) -> Modules:
    """Those of fewlabels' own that a method uses and that are edited, with any that they add."""
    ours = library_files() | {name: file for name, file in modules.items() if is_released(name)}
    edited = {name: file for name, file in ours.items() if edit_of(name, file)}
    added = {k: file for k, file in imported_by(edited).items() if not is_released(k)}
    return dict(sorted((edited | added).items()))


def edits_among(modules: Modules) -> Fingerprints:
    """The source that stands for those edits, if there are any."""
    edits = {name: edit_of(name, file) for name, file in edited_modules(modules).items()}
    return {EDITS: Fingerprint(", ".join(edits), digest(edits))} if edits else {}


def differing_sources(first: Fingerprints, second: Fingerprints) -> list[str]:
    """The kinds in which two runs differ, as far as is known."""
    same = {kind for kind in first.keys() & second.keys() if first[kind].is_same(second[kind])}
    return sorted((first.keys() | second.keys()) - same)
