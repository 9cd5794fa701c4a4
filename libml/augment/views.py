"""Which views of each batch a method asks for, and the settings that say how they are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from libml.augment.policies import SHIFT, TOKENS, Policy, tokens_of
from libml.config.fields import OnlyWith, Range
from libml.config.imports import is_import_path
from libml.config.settings import Settings
from libml.utils.console import note
from libml.utils.errors import UserError

_POSITIONS = {"weak": 1, "strong": 2}
_FLIPPED = "cifar10", "cifar100", "cifar10_jpeg", "fashion_mnist", "stl10"  # As the papers do.
NEVER_FLIPPED = "digits", "mnist", "svhn", "svhn_noextra"
_IMAGES = OnlyWith("frozen", (False,))
_FLIPS = OnlyWith("augment", lambda augment: bool(_built_in(augment) - {"x"}))
_SHIFTS = OnlyWith("augment", lambda augment: bool(_built_in(augment) - {"x", "m"}))
_LEARNS = OnlyWith("augment", lambda augment: bool(_built_in(augment) & {"cta", "ctac"}))


def _built_in(augment: str) -> set[str]:
    return {token for token in tokens_of(augment) if not is_import_path(token)}


@dataclass(frozen=True, init=False)
class Views:
    """The views that a method needs of each batch, as positions of tokens in `--augment`.

    "weak" stands for position 1, and "strong" for 2. Each view has its own random draws.

    Args:
        labeled: The views of the labelled batch.
        unlabeled: Those of the unlabelled one. With none, the method uses only the labels.

    Example:
        With --augment=d.d.rac, this is a `d` view and a `rac` view of each unlabelled image.

        >>> Views(unlabeled=("weak", "strong"))
        Views(labeled=(0,), unlabeled=(1, 2))
    """

    labeled: tuple[int, ...]
    unlabeled: tuple[int, ...]

    def __init__(
        self, labeled: Sequence[int | str] = (0,), unlabeled: Sequence[int | str] = ()
    ) -> None:
        vars(self).update(labeled=_positions(labeled), unlabeled=_positions(unlabeled))


def _positions(views: Sequence[int | str]) -> tuple[int, ...]:
    if any(isinstance(view, str) and view not in _POSITIONS for view in views):
        raise UserError(f'Views takes tuples of "weak", "strong" or numbers, not {views!r}.')
    return tuple(_POSITIONS[view] if isinstance(view, str) else view for view in views)


class AugmentSettings(Settings):
    """Augmentation"""

    augment: Annotated[
        str,
        f"A token for labelled images, then one per unlabelled view, joined by dots: {TOKENS}.",
        _IMAGES,
    ] = "d.d"
    flip: Annotated[
        bool | None,
        "Mirror images at random. On by default for CIFAR, STL-10 and Fashion-MNIST.",
        _FLIPS,
        _IMAGES,
    ] = None
    shift: Annotated[
        float, "The largest random shift, as a share of the side.", Range(0, 0.5), _SHIFTS, _IMAGES
    ] = SHIFT
    zoom: Annotated[
        float,
        "The most that a random crop cuts off, as a share of the side.",
        Range(0, 0.75),
        _SHIFTS,
        _IMAGES,
    ] = 0.0
    turn: Annotated[
        bool,
        "For images with no up: satellite, microscope. Steps get random quarter turns, and a last "
        "layer on frozen features discounts what a turn changes.",
        _SHIFTS,
        OnlyWith(("frozen", "class_sizes"), (False, "found")),
    ] = False
    adepth: Annotated[int, "CTAugment: ops per image.", Range(1, 8), _LEARNS, _IMAGES] = 2
    ath: Annotated[
        float,
        "CTAugment: use the levels rated this share of the best.",
        Range(0, 1),
        _LEARNS,
        _IMAGES,
    ] = 0.8
    adecay: Annotated[
        float, "CTAugment: decay of a level's rate, per probe.", Range(0, below=1), _LEARNS, _IMAGES
    ] = 0.99
    cta_translate: Annotated[
        bool, "CTAugment: off, as in the original, its translations do nothing.", _LEARNS, _IMAGES
    ] = True

    def check(self, views: Views, default: str) -> None:
        """Refuse an `augment` that does not give these views. `default` is the method's own."""
        tokens, usual = tokens_of(self.augment), tokens_of(default)
        for token in tokens:
            Policy.parse(token, flip=True)
        used = set(views.labeled + views.unlabeled)
        if len(tokens) <= max(used):
            raise UserError(
                f"--augment={self.augment} has {len(tokens)} tokens, and this method needs "
                f"{max(used) + 1}, such as {default}."
            )
        for position in sorted(set(range(len(tokens))) - used):
            unused = f"token {position + 1} of --augment={self.augment}"
            # The original's command lines carry a d for views that are never used.
            if tokens[position] not in ("d", *usual[position : position + 1]):
                raise UserError(f"This run has no view for {unused}. Try {default}.")
            note(f"This run has no view for {unused}, which has no effect.")

    def flips(self, dataset: str) -> bool:
        """Whether the data set of that name is mirrored."""
        asked = "m" in tokens_of(self.augment) and dataset.lower() not in NEVER_FLIPPED
        return asked or dataset.lower() in _FLIPPED if self.flip is None else self.flip

    def policies(self, dataset: str) -> list[Policy]:
        """The policy of each token of `augment`, for the data set of that name."""
        moves = self.flips(dataset), self.shift, self.turn, self.zoom, dataset
        return [Policy.parse(token, *moves) for token in tokens_of(self.augment)]
