"""The flags that say how a table or a folder is read."""

from typing import Literal, NamedTuple

AUTO, NONE = "auto", "none"
Subfolders = Literal["auto", "classes", "unlabeled"]


class ReadingFlags(NamedTuple):
    """Each is the setting of that name."""

    path_column: str = ""
    label_column: str = ""
    split_column: str = ""
    group_column: str = ""
    image_dir: str = ""
    missing: str = AUTO
    one_label: bool = False
    tags: bool = False
    reviewed: bool = False
    unlisted: bool | None = None
    subfolders: Subfolders = "auto"
    cache_dir: str = ""
    verbatim: bool = False  # No setting. It is for our own tables, and the oldest stored runs.

    def as_verbatim(self) -> "ReadingFlags":
        """With every cell and folder taken for a class as it stands, and nothing searched for."""
        told = self._replace(missing="", one_label=True, reviewed=True, unlisted=False)
        return told._replace(subfolders="classes", group_column=NONE, verbatim=True)


VERBATIM = ReadingFlags().as_verbatim()  # For tables of our own, whose cells are final.
