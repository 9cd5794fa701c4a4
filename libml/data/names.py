"""The grammar of `--dataset`: NAME.SEED@LABELS-VALID, NAME-VALID or NAME."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from libml.utils.errors import UserError


@dataclass(frozen=True)
class DatasetName:
    """Which data, how many labels to keep (None keeps all), and how many images validate."""

    name: str
    seed: int | None = None
    labels: int | None = None
    valid: int = 0

    @classmethod
    def parse(cls, text: str, exists: Callable[[str], bool] = lambda _: False) -> "DatasetName":
        """Text that `exists` as it stands, like a folder `photos-2024`, is all NAME."""
        if not text:
            raise UserError("--dataset is empty.")
        if exists(text):
            return cls(text)
        if match := re.fullmatch(r"(.+)\.([0-9]{1,9})@([0-9]{1,12})-([0-9]{1,12})", text):
            return cls(match[1], *map(int, match.groups()[1:]))
        match = re.fullmatch(r"(.+)-([0-9]{1,12})", text)
        name = match[1] if match else text
        if re.search(r"@[^/\\]*$", name) and not exists(name):
            raise UserError(
                f"--dataset={text} is not of the form NAME.SEED@LABELS-VALID, such as "
                "digits.1@40-0 (split 1, 40 labels, no validation images)."
            )
        return cls(name, valid=int(match[2]) if match else 0)

    @classmethod
    def recorded(cls, text: str) -> "DatasetName":
        """From its `str`, in which the name may be anything, such as icons@2x."""
        return cls.parse(text, exists=text.__ne__)

    def __str__(self) -> str:
        if self.labels is None:
            return f"{self.name}-{self.valid}"
        seed = "" if self.seed is None else f".{self.seed}"
        return f"{self.name}{seed}@{self.labels}-{self.valid}"
