"""What goes with an exported model: its description, and a program that runs it."""

from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from libml.data.images import INSET
from libml.data.source import NO_CLASS
from libml.inference.saved_run import SavedRun
from libml.inference.threshold import Threshold

_FORMAT = 2
_RESIZE = (
    "Turn the picture upright by its EXIF tag, {}{}, lay it over white, convert it "
    "to the mode, then {}: PIL.{}(picture, (width, height), PIL.Image.Resampling.BICUBIC{})."
)
_FITS = {
    "crop": ("crop about the centre and resize", "ImageOps.fit", ""),
    "inset": ("unless it has the size, crop and resize", "ImageOps.fit", f", bleed={INSET}"),
    "pad": ("resize and add black bars", "ImageOps.pad", ""),
    "stretch": ("resize", "Image.Image.resize", ""),
}


class _Runtime(NamedTuple):
    needs: str
    imports: str
    load: str  # {} is the model's path.
    call: str


_RUNTIMES = {
    "onnx": _Runtime(
        *("ONNX Runtime", "import onnxruntime", "onnxruntime.InferenceSession({})"),
        'MODEL.run(None, {"images": images})[0]',
    ),
    "litert": _Runtime(
        *("ai-edge-litert", "from ai_edge_litert.interpreter import Interpreter"),
        *("Interpreter({}).get_signature_runner()", "MODEL(images=images).popitem()[1]"),
    ),
    "keras": _Runtime(
        *("Keras", "import keras", "keras.saving.load_model({})"),
        "MODEL.predict_on_batch(images)",
    ),
    "saved_model": _Runtime(
        *("TensorFlow", "import tensorflow as tf", "tf.saved_model.load({})"),
        "MODEL.serve(images).numpy()",
    ),
}


def description(run: SavedRun, any_size: bool, threshold: Threshold | None) -> dict[str, Any]:
    """For a program that is to run the model."""
    (height, width, channels), fit, window = run.shape, run.sizing.fit, run.sizing.window
    low, high = window.span or (0, 65535)
    bands = f"take the bands {window.bands} (counting from 1), " * bool(window.chosen)
    srgb = "convert it from its colour profile to sRGB, " * (not window.is_early)
    scale = f"if it is not 8-bit map {low:.9g} to 0 and {high:.9g} to 255 (clip and round)"
    return {
        "format": _FORMAT,
        "classes": run.classes + [NO_CLASS] * bool(run.checkpoint.detector),
        "any_size": any_size,  # Whether the model itself resizes a picture to the next two.
        "height": height,
        "width": width,
        "channels": channels,
        "mode": "L" if channels == 1 else "RGB",
        "fit": fit,
        "pixel_range": [low, high],
        "bands": [band + 1 for band in window.chosen],
        "resize": _RESIZE.format(bands or srgb, scale, *_FITS[fit]),
        "input": "uint8 from 0 to 255, (images, height, width, channels)",
        "output": "float32 probabilities, (images, classes)",
        "says_no_class": bool(run.checkpoint.detector),
        "threshold": {run.classes[threshold.label]: threshold.least} if threshold else {},
        "tags": run.tags,  # Each probability is then that of a tag, which is given above a half.
    }


def example(run: SavedRun, kind: str, model: Path, about_file: Path, about: dict[str, Any]) -> str:
    """The program's source. It lies beside the description."""
    import jinja2  # Slow to import.

    runtime, source = _RUNTIMES[kind], files(__package__).joinpath("example.py.jinja").read_text()
    place = "str(HERE)" if kind == "saved_model" else f"str(HERE / {model.name!a})"
    values = runtime._asdict() | {"load": f"MODEL = {runtime.load.format(place)}", "about": about}
    values |= {"about_file": ascii(about_file.name), "resize": _FITS[run.sizing.fit][1]}
    values["options"] = _FITS[run.sizing.fit][2]
    template = jinja2.Template(source, trim_blocks=True, keep_trailing_newline=True)
    return template.render(values, srgb=not (run.sizing.window.is_early or about["bands"]))
