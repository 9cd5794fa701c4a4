"""The ways in which a network's embedding describes an image."""

from collections.abc import Mapping

# Each is named, and has the numbers of some of the embedding's equal parts.
Descriptions = Mapping[str, tuple[int, ...]]

WHOLE: Descriptions = {"embedding": (0,)}
# Early blocks describe textures, and late ones objects.
BLOCKS: Descriptions = {
    "class token": (0,),
    "late blocks": (0, 3, 4),
    "all blocks": (0, 1, 2, 3, 4),
    "early blocks": (1, 2, 3),
}


def part_count(descriptions: Descriptions) -> int:
    """The number of equal parts in an embedding that is described in these ways."""
    return 1 + max(map(max, descriptions.values()))


def general(descriptions: Descriptions) -> str:
    """The description to use when there are no labels to choose one by."""
    return list(descriptions)[min(1, len(descriptions) - 1)]
