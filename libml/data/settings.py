"""The settings that say which data a run has, and how it is read."""

from typing import Annotated, Literal

from libml.config.fields import FROZEN_OR_GUIDED, LISTED, UNHASHED, OnlyWith, Otherwise, Range
from libml.config.settings import Settings
from libml.data.images import FALLBACK_SIDE, LARGEST_KEPT_SIDE, Fit, Sizing
from libml.data.importers.flags import AUTO, ReadingFlags, Subfolders
from libml.data.source import NO_CLASS
from libml.data.window import IntensityWindow


class DataSettings(Settings):
    """Data"""

    # A run is recognised by its images and their split, in place of these settings.
    dataset: Annotated[
        str,
        "NAME.SEED@LABELS-VALID keeps that many labels; NAME-VALID and NAME keep all. NAME is a "
        "folder, a table, an .npz file, digits, something under --data_dir, or a set of "
        "tensorflow-datasets.",
        UNHASHED,
    ] = "cifar10.3@250-5000"
    data_dir: Annotated[
        str, "Where TFRecords, NAME.npz or NAME/ are looked for. Default: $ML_DATA.", UNHASHED
    ] = ""
    cache_dir: Annotated[
        str, "Where decoded images are kept. Default: ~/.cache/fewlabels.", UNHASHED
    ] = ""
    image_size: Annotated[
        int,
        "Resize images to this side. 0 keeps a size that most have, up to "
        f"{LARGEST_KEPT_SIDE}, and is {FALLBACK_SIDE} otherwise. With DINOv2 or --frozen, 0 picks "
        "112, 168 or 224, and with another transformer 224.",
        Range(0, 1024),
        UNHASHED,
    ] = 0
    # Hashed, since it shapes `predict` even if no training image needs it.
    fit: Annotated[
        Fit,
        "For a picture of other proportions: keep its centre, or 7/8 of that (inset), add black "
        "bars, or distort it.",
    ] = "stretch"
    stream: Annotated[
        bool,
        "For data too large to cache: decode a random crop from each file for every batch. The "
        "images are in colour, and by default 224 pixels a side.",
    ] = False
    crop_area: Annotated[
        float, "The least share of a picture in such a crop.", Range(0.001, 1), OnlyWith("stream")
    ] = 0.5
    pixel_range: Annotated[
        str,
        "LOW,HIGH: the values of 16-bit, signed and float images that become black and white. "
        "Default: found from the training images.",
        UNHASHED,
    ] = ""
    bands: Annotated[
        str,
        "The band or page to use as grey, or three as red, green and blue, such as 4,3,2; or "
        "alpha, if the last is transparency. Default: found from the training images.",
        UNHASHED,
    ] = ""
    path_column: Annotated[
        str, "A table's column that names the pictures, or FOLDERS,NAMES for two.", UNHASHED
    ] = ""
    label_column: Annotated[str, "A table's column of labels.", UNHASHED] = ""
    label_list: Annotated[
        str, "A file that names the pictures which keep their labels, one on each line.", UNHASHED
    ] = ""
    split_column: Annotated[
        str,
        "A table's column that holds rows out; NAME=VALUE,... if those values mark the test rows; "
        "or none.",
        UNHASHED,
    ] = ""
    group_column: Annotated[
        str,
        "A table's column that says which images belong together, such as a video's frames; or "
        "none. Default: one that is named like patient_id, video_id or sequence_id.",
        UNHASHED,
    ] = ""
    group_pattern: Annotated[
        str,
        "The same from the images' paths: a regular expression, whose first part in brackets is "
        "the group.",
        UNHASHED,
    ] = ""
    missing: Annotated[
        str,
        "The cells that mean no label, between commas. auto knows NA, nan, NULL and their like.",
        UNHASHED,
    ] = AUTO
    one_label: Annotated[
        bool, "Take a cell as one class even if it looks like a list of tags.", UNHASHED
    ] = False
    tags: Annotated[
        bool,
        "Give each image any number of tags, from a table with a column for each or with lists.",
        UNHASHED,
    ] = False
    names: Annotated[
        str,
        "The classes, which then need no labels: rose,tulip, or a file with one on each line. A "
        "description may follow a colon.",
        UNHASHED,
        LISTED,
    ] = ""
    names_weights: Annotated[
        str,
        "A folder with SigLIP's model.safetensors and spiece.model, in place of the download.",
        UNHASHED,
    ] = ""
    reviewed: Annotated[
        bool,
        "Take a model's labels for true ones, since you have looked at each of them.",
        UNHASHED,
    ] = False
    unlisted: Annotated[
        bool | None,
        "Use the pictures below a table's folder that it does not list, as unlabelled ones. By "
        "default they are left out, and a warning counts them.",
        UNHASHED,
    ] = None
    subfolders: Annotated[
        Subfolders,
        "What a folder's subfolders are. With auto, they are classes unless they look like batches "
        "or a table inside has the labels.",
        UNHASHED,
    ] = "auto"
    image_dir: Annotated[str, "Where a table's pictures are. Default: beside it.", UNHASHED] = ""
    skip_unreadable: Annotated[bool, "Leave out the images that cannot be read.", UNHASHED] = False
    class_sizes: Annotated[
        Literal["found", "equal"],
        "What a last layer on frozen features assumes about the sizes of the classes: that the "
        "labels and the pile show them, or that all are equal.",
        FROZEN_OR_GUIDED,
        Otherwise("equal"),
    ] = "found"
    abstain: Annotated[
        bool,
        f'Say "{NO_CLASS}" for an image that is unlike the training images, or like those that '
        "are marked so.",
        OnlyWith(("frozen", "guide", "learn_from")),
        Otherwise(False),
    ] = True
    no_class: Annotated[
        str,
        f'A further label that marks an image as of no class. If empty, even "{NO_CLASS}" is an '
        "ordinary class.",
        UNHASHED,
    ] = NO_CLASS
    corrupt_labels: Annotated[
        float, "Share of the training labels to redraw at random, to test label noise.", Range(0, 1)
    ] = 0.0
    long_tail: Annotated[
        float,
        "Drop labels until the first class has this many times as many as the last; 0 drops none.",
        Range(0),
    ] = 0.0
    pool_tail: Annotated[
        Literal["same", "flat", "reversed"],
        "The class sizes of the unlabelled images, beside those of the labels.",
        OnlyWith("long_tail"),
    ] = "same"
    pool_most: Annotated[
        int,
        "Unlabelled images of their largest class. 0 is as many as every class could give.",
        Range(0),
        OnlyWith("long_tail"),
    ] = 0

    def sizing(self, sides: tuple[int, ...]) -> Sizing:
        """`sides` are those that suit the network, if it has favourites."""
        (window := IntensityWindow(self.pixel_range, self.bands)).check()
        return Sizing(self.image_size, self.fit, () if self.image_size else sides, window)

    def reading_flags(self) -> ReadingFlags:
        """How a table or a folder is read."""
        return ReadingFlags(*(getattr(self, name) for name in ReadingFlags._fields[:-1]))
