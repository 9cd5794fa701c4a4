"""From the names in a table to files, also where they lack their folder or their suffix."""

import collections
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from libml.data.walk import composed, files_under, is_picture

# Label Studio's two ways to name a file. It puts eight digits of its own before an upload's name.
_LABEL_STUDIO = r"(?:https?://[^/]+)?/data/(?:local-files/\?d=|upload/(?:\d+/)?(?:[0-9a-f]{8}-)?)"


class Finder:
    """Names are paths from the folder. Only if none of them is, the folder is searched."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self._folder = folder
        self._by_name = collections.defaultdict[str, list[str]](list)
        if not any(map(os.path.isfile, map(self._as_written, names))):
            for path in filter(is_picture, files_under(folder)):
                name = composed(Path(path).name)
                for key in {name, name.rpartition(".")[0], name.replace(" ", "_")}:
                    self._by_name[key].append(path)

    def __call__(self, name: str, label: str) -> str:
        """The file, or the path as written if there is none. ValueError if there are several."""
        plain = re.sub(f"^{_LABEL_STUDIO}(.*)", lambda m: unquote(m[1]), name.replace("\\", "/"))
        *folders, last = PurePosixPath(composed(plain)).parts or [""]
        found = self._by_name.get(last, [])
        if folders[-1:] not in ([], [".."]) and not re.match(r"[/\\]|\w+:", name):
            # A path from some folder here. A whole path may be another machine's.
            found = [path for path in found if composed(Path(path).parent.name) == folders[-1]]
        if len(found) > 1:  # The folders that the name does have tell them apart, or the label.
            for folder in filter(None, [*reversed(folders), composed(label)]):
                found = [path for path in found if folder in self._folders(path)] or found
        if len(found) > 1:
            raise ValueError(
                f"{name} could be {found[0]} or {found[1]}. Name the images' folder with "
                "--image_dir, or write more of the path"
            )
        return found[0] if found else self._as_written(name)

    def _folders(self, path: str) -> tuple[str, ...]:
        return Path(composed(path.removeprefix(str(self._folder)))).parent.parts

    def _as_written(self, path: str) -> str:
        """A table typed on one system may name files that another system wrote."""
        path = path.replace("\\", "/")
        spellings = dict.fromkeys([path, composed(path), unicodedata.normalize("NFD", path)])
        files = [str(self._folder / spelling) for spelling in spellings]
        return next(filter(os.path.exists, files), files[0]) if len(files) > 1 else files[0]
