"""The flags that say how a table or a folder is read."""

from typing import Literal, NamedTuple

AUTO, NONE = "auto", "none"
Subfolders = Literal["auto", "classes", "unlabeled"]


class ReadingFlags(NamedTuple):
    """Each is the setting of that name."""

    path_column: str = ""
    label_column: str = ""
    split_column: str = ""
    image_dir: str = ""
    missing: str = AUTO
    one_label: bool = False
    tags: bool = False
    reviewed: bool = False
    unlisted: bool | None = None
    subfolders: Subfolders = "auto"
    cache_dir: str = ""
    format_2: bool = False  # As `reading` can ask.

    def as_in_format_2(self) -> "ReadingFlags":
        """Such runs took every cell and folder for a class, and only the listed pictures."""
        told = self._replace(missing="", one_label=True, reviewed=True, unlisted=False)
        return told._replace(subfolders="classes", format_2=True)


AS_WRITTEN = ReadingFlags().as_in_format_2()  # For tables of our own, whose cells are final.
