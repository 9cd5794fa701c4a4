"""Whether the code that computes a run is fewlabels as it was published, or has been edited.

released.json has the hashes of those modules. A run counts only the edits as its own code, so it
still resumes after an upgrade. `make hashes` writes that file again.
"""

import functools
import hashlib
import json
from pathlib import Path

from libml.store.syntax import syntax_hash
from libml.utils.files import read_json

ROOT = Path(__file__).resolve().parents[2]
_TABLE = Path(__file__).with_suffix(".json")
_LIBRARY = (
    *("libml/*.py", "libml/backend/draws.py", "libml/data/feed.py", "libml/data/forms.py"),
    *("libml/data/sampler.py", "libml/augment/*.py", "libml/embeddings/*.py"),
    *("libml/networks/*.py", "libml/training/*.py", "libml/training/step/*.py"),
)


def module_name(file: Path, root: Path = ROOT) -> str:
    """The name under which a file below the root is imported."""
    return ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


@functools.cache
def library_files() -> dict[str, Path]:
    """The modules that every method is computed with."""
    return {module_name(file): file for pattern in _LIBRARY for file in ROOT.glob(pattern)}


def _files() -> dict[str, Path]:
    return library_files() | {module_name(file): file for file in ROOT.glob("algorithms/**/*.py")}


_AT_START = {file: file.read_bytes() for file in _files().values()}


@functools.cache
def _table() -> dict[str, list[str]]:
    return read_json(_TABLE)


def is_released(module: str) -> bool:
    """Whether fewlabels comes with that module. Any other script in algorithms/ is a user's."""
    return module in _table()


def edit_of(module: str, file: Path) -> list[str]:
    """The hash of the file's syntax, unless it is that of the published module.

    A file that has changed since this process began has two, as either may be the one in use.
    """
    text_hash, tree_hash = _table().get(module, ["", ""])
    texts = {file.read_bytes(), _AT_START.get(file)} - {None}
    hashes = {
        tree_hash if text_hash == _hash(text) else syntax_hash(text) for text in texts if text
    }
    return [] if hashes <= {tree_hash} else sorted(hashes)


def _hash(text: bytes) -> str:
    """Comparing this first saves parsing the file."""
    return hashlib.sha256(text).hexdigest()[:16]


def write_table() -> None:
    """Make the code as it is now the published one."""
    texts = {name: file.read_bytes() for name, file in sorted(_files().items())}
    rows = (json.dumps({k: [_hash(text), syntax_hash(text)]})[1:-1] for k, text in texts.items())
    _TABLE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
