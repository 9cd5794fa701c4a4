"""Layer groups: the choices of an embedding's parts that each describe an image by themselves."""

from collections.abc import Mapping

# Each is named, and has the numbers of some of the embedding's equal parts.
LayerGroups = Mapping[str, tuple[int, ...]]

WHOLE: LayerGroups = {"embedding": (0,)}
# Early blocks describe textures, and late ones objects.
BLOCKS: LayerGroups = {
    "class token": (0,),
    "late blocks": (0, 3, 4),
    "all blocks": (0, 1, 2, 3, 4),
    "early blocks": (1, 2, 3),
}


def part_count(layer_groups: LayerGroups) -> int:
    """The number of equal parts in an embedding with these layer groups."""
    return 1 + max(map(max, layer_groups.values()))


def general(layer_groups: LayerGroups) -> str:
    """The layer group to use when there are no labels to choose one by."""
    return list(layer_groups)[min(1, len(layer_groups) - 1)]
