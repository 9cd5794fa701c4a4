"""`--names`: the classes that a user has named, and the words that describe each."""

import csv
import json
import numbers
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from libml.data.importers.sheets import read_sheet
from libml.data.source import NO_CLASS, DecodedData, in_order, letters_of, means_no_class
from libml.data.walk import composed
from libml.utils.errors import UserError, explained
from libml.utils.files import digest
from libml.utils.rows import UNLABELED

Names = Mapping[str, str]  # From each to its description, or "".
LONGEST, MOST_NAMES = 200, 2000
TOO_FEW = "--names needs at least two classes. Write commas between them."
_MOST_BYTES = 1_000_000
_HEADER = "(class(es)?|labels?|names?|classnames?|tags?)"
_WORDS = "desc(ription)?s?|text|prompt|words"


def class_name(given: object) -> str:
    """The name as it is stored. None stands for no class, and a whole number for its digits."""
    if given is None:
        return NO_CLASS
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral):
        raise UserError(f"A class has a name or a whole number, or is None, and not {given!r}.")
    name = composed(str(given)).strip()
    if not name:
        raise UserError("A class needs a name. For an image of no class, answer None.")
    if len(name) > LONGEST:
        raise UserError(f"A class's name has at most {LONGEST} characters: {name[:30]!r}...")
    if any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in name):
        raise UserError(f"The name {name!r} has a line break or another character that is no text.")
    return NO_CLASS if means_no_class(name, NO_CLASS) else name


def read_names(setting: str) -> dict[str, str]:
    """From names between commas, from a file with one on each line, or from JSON."""
    found, seen = dict[str, str](), dict[str, str]()
    for given, description in _pairs(setting.strip()):
        if (name := class_name(given)) == NO_CLASS:
            raise UserError(f'"{NO_CLASS}" needs no place in --names. It is always there.')
        if letters_of(name) in seen:
            raise UserError(f"--names has {seen[letters_of(name)]!r} twice.")
        seen[letters_of(name)], found[name] = name, " ".join(composed(description).split())
        if len(found) > MOST_NAMES:
            raise UserError(f"--names has more than {MOST_NAMES:,} names, which is the limit.")
    if setting and not found:
        raise UserError(f"--names={setting} has no name.")
    return found


def whole_setting(setting: str) -> str:
    """The same names, with no need of any file."""
    return json.dumps(read_names(setting), ensure_ascii=False) if setting else ""


def text_for(name: str, description: str) -> str:
    """What SigLIP is told. A name such as 01_SeaLake is turned into words."""
    words = re.sub(r"^[0-9]+[-_. ]+(?=[^\W\d])", "", name)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_/]", " ", words)
    return f"a photo of {description or f'a {words}'}."


def spelt_like(names: Names, classes: list[str]) -> dict[str, str]:
    """A name that differs from a class's only in case or spacing stands for that class."""
    usual = {letters_of(one): one for one in classes}
    return {k if k in classes else usual.get(letters_of(k), k): v for k, v in names.items()}


def strangers(names: Names, classes: list[str]) -> str:
    """A warning, if a name may be a misspelling of a class."""
    unnamed, new = (
        [one for one in classes if one not in names],
        [n for n in names if n not in classes],
    )
    if not (unnamed and new):
        return ""
    return (
        f"--names lacks the class {unnamed[0]!r}, and adds {new[0]!r}. If those are one class, "
        "spell them alike."
    )


def with_names(source: DecodedData, names: Names) -> DecodedData:
    """With those classes too. One that has labels and no name is described by its label."""
    names = spelt_like(names, source.all_classes)
    if len(classes := in_order({*source.classes, *names})) < 2:
        raise UserError(TOO_FEW)
    untrained = [name for name in source.untrained_classes if name not in names]
    numbers = {name: number for number, name in enumerate(classes + untrained)}
    renumbered = np.array([*map(numbers.__getitem__, source.all_classes), UNLABELED], np.int32)
    texts = [text_for(name, names.get(name, "")) for name in classes]
    return replace(
        source,
        classes=classes,
        untrained_classes=untrained,
        train_labels=renumbered[source.train_labels],
        test_labels=renumbered[source.test_labels],
        texts=texts,
        digest=digest([source.digest, classes, texts]),
        warnings=[*source.warnings, *filter(None, [strangers(names, source.classes)])],
    )


def _pairs(setting: str) -> Iterator[tuple[object, str]]:
    if (
        is_file := setting.lower().endswith((".txt", ".csv", ".tsv", ".json"))
        and "," not in Path(setting).name
    ):
        path = Path(setting).expanduser()
        with explained(f"Cannot read the names {path}"):
            if path.stat().st_size > _MOST_BYTES:
                raise UserError(f"{path} is too long for a list of names.")
        with explained(f"Cannot read the names {path} (save them as UTF-8)", UnicodeError):
            text = path.read_text("utf-8-sig").strip()
    else:
        text = setting
    if fenced := re.search(r"(?ms)^ *(?:```|~~~)[^\n]*\n(.*?)^ *(?:```|~~~)", text):  # Markdown.
        text = fenced[1]
    text = re.sub(r"(?m)^ *((```|~~~).*|[-*•] )", "", text).strip()
    if text.startswith(("[", "{")):
        with explained("--names begins like JSON, but is none", ValueError, RecursionError):
            listed = json.loads(text)
        for name in listed:
            description = listed[name] if isinstance(listed, dict) else ""
            if not isinstance(description, str | None):
                raise UserError(f"The description of {name!r} must be text.")
            yield name, description or ""
    elif is_file and setting.lower().endswith((".csv", ".tsv")):
        yield from _rows(text, path)
    else:
        lines = text.splitlines()
        for item in lines if len(lines) > 1 else re.split("[,;\uff0c\u3001]", text):
            name, _, description = item.replace(
                "\t", ": ", bool(item.strip().count("\t"))
            ).partition(":")
            if item.strip():
                yield name.rstrip(", "), description


def _rows(text: str, path: Path) -> Iterator[tuple[str, str]]:
    """A sheet has the columns name and description. With no header, they are its first two."""

    def is_header(cells: list[str]) -> bool:
        return any(re.fullmatch(_HEADER, letters_of(cell.strip('"'))) for cell in cells)

    lines = text.splitlines(keepends=True)
    if any(is_header(re.split("[,;\t]", line)) for line in lines[:10]):
        header, numbered, _ = read_sheet(path, is_header, "")
        names = next(place for place, cell in enumerate(header) if is_header([cell]))
        words = [n for n, cell in enumerate(header) if re.fullmatch(_WORDS, letters_of(cell))]
        rows = [[row[n] for n in (names, *words[:1])] for _, row in numbered]
    else:
        separator = min(",;\t", key=f"{text},;\t".index)
        with explained(f"Cannot read the names {path}", csv.Error):
            cells = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            rows = [own for row in cells if (own := [cell for cell in row if cell.strip()])]
        rows = [[cell] for cell in rows[0]] if len(rows) == 1 else rows
    for name, *rest in rows:
        if len(rest) > 1:
            raise UserError(
                f"{path} needs a header that says which columns are name and description."
            )
        yield name, "".join(rest)
