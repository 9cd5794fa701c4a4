"""Markdown tables."""

from collections.abc import Iterable, Sequence


def markdown(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are taken as they are."""
    return "\n".join(f"| {' | '.join(line)} |" for line in [heads, ["---"] * len(heads), *rows])


def table(heading: str, columns: dict[str, dict[str, str]]) -> None:
    """Print columns that have the same rows."""
    names = next(iter(columns.values()))
    rows = ([name, *(column[name] for column in columns.values())] for name in names)
    print(markdown([heading, *columns], rows), end="\n\n", flush=True)
