"""A user's own augmentation: a NumPy function, named in `--augment` as `module:function`.

It runs on the host as the examples are gathered, so the compiled step gets plain pixels.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from libml.augment.policies import tokens_of
from libml.augment.views import AugmentSettings, Views
from libml.backend.draws import stream_key
from libml.config.imports import imported, is_import_path
from libml.config.settings import base_values
from libml.data.feed import MakeViews
from libml.utils.errors import UserError

Augmentation = Callable[[np.ndarray, np.random.Generator], Any]


def own_functions(values: Mapping[str, Any]) -> list[str]:
    """The import paths that a run's settings name in `augment`. A frozen run uses none."""
    tokens = [] if base_values(values)["frozen"] else tokens_of(values["augment"])
    return list(filter(is_import_path, tokens))


def imported_function(path: str) -> Augmentation:
    """Raises UserError if the path names no function."""
    if not callable(function := imported(path, f"{path} of --augment")):
        raise UserError(f"{path} of --augment must be a function of an image and a generator.")
    return function


def view_sources(settings: AugmentSettings, views: Views) -> Iterator[tuple[str, str]]:
    """For each view, its token, and the array of a block from `Feed` that it is made from."""
    tokens = tokens_of(settings.augment)
    for batch, positions in ("x", views.labeled), ("u", views.unlabeled):
        for number, token in enumerate(tokens[position] for position in positions):
            yield token, f"{batch}/{number}" if is_import_path(token) else batch


def own_views(settings: AugmentSettings, views: Views, seed: int) -> MakeViews:
    """What `Feed` calls to add the views that the user's functions make."""
    paths = {key: token for token, key in view_sources(settings, views) if is_import_path(token)}
    return partial(_made, paths, seed)


def _made(
    paths: Mapping[str, str], seed: int, block: Mapping[str, np.ndarray], first: int
) -> dict[str, np.ndarray]:
    """Each view of each step has a generator of its own, so it does not matter where blocks end."""
    made = {}
    for key, path in paths.items():
        function, made[key] = imported_function(path), block[key.partition("/")[0]].copy()
        for step, images in enumerate(made[key], first):
            generator = np.random.default_rng([stream_key(seed, f"augment/{key}"), step])
            for image in images:
                image[...] = _checked(np.asarray(function(image.copy(), generator)), image, path)
    return made


def _checked(view: np.ndarray, image: np.ndarray, path: str) -> np.ndarray:
    """OpenCV and Pillow drop the last axis of a grey image."""
    if view.dtype != np.uint8 or np.atleast_3d(view).shape != image.shape:
        raise UserError(
            f"{path} must return uint8 pixels of the shape that it got, {image.shape}. It returned "
            f"{view.dtype} of the shape {view.shape}."
        )
    return view.reshape(image.shape)
