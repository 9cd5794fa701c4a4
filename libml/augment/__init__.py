"""Augmentation of whole batches, inside the compiled step."""

from typing import Annotated

from libml.augment.policies import TOKENS, Policy
from libml.batches import Views
from libml.console import note
from libml.errors import UserError
from libml.settings import Settings

_NOT_FLIPPED = ("digits", "mnist", "svhn", "svhn_noextra")


class AugmentSettings(Settings):
    """Augmentation"""

    augment: Annotated[
        str, f"A token for labelled images, then one per unlabelled view, joined by dots: {TOKENS}."
    ] = "d.d"
    flip: Annotated[
        bool | None, f"Mirror images at random. On by default, but for {', '.join(_NOT_FLIPPED)}."
    ] = None

    def check_augment(self, views: Views) -> None:
        """Refuse an `augment` that does not give these views, before any data is fetched."""
        tokens = self.augment.split(".")
        for token in tokens:
            Policy.parse(token, flip=True)
        needed = 1 + max(views.labeled + views.unlabeled)
        if len(tokens) > needed and not views.unlabeled:
            note(f"No unlabelled images are used, so only {tokens[0]} of --augment applies.")
        elif len(tokens) != needed:
            raise UserError(
                f"--augment={self.augment} has {len(tokens)} tokens, and this method needs "
                f"{needed}, such as {type(self).augment}."
            )

    def policies(self, dataset: str) -> list[Policy]:
        """The policy of each token of `augment`, for the data set of that name."""
        flip = dataset.lower() not in _NOT_FLIPPED if self.flip is None else self.flip
        return [Policy.parse(token, flip) for token in self.augment.split(".")]
