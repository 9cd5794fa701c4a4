"""`fewlabels export`: a run as a model that loads without this package."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import json
import tempfile
from pathlib import Path
from typing import Any

from libml.backend.tensorflow import load_tensorflow, native_stderr_closed, tf
from libml.inference.saved_run import SavedRun
from libml.store.records import warn_if_unfinished
from libml.utils.console import headed, note
from libml.utils.errors import UserError, explained
from libml.utils.outputs import Output

FORMATS = {"saved_model": "", "keras": ".keras", "litert": ".tflite", "onnx": ".onnx"}
_FORMAT = 1
_RESIZE = (
    "Turn the picture upright by its EXIF tag, {}{}, lay it over white, convert it "
    "to the mode, then {}: PIL.{}(picture, (width, height), PIL.Image.Resampling.BICUBIC)."
)
_FITS = {
    "crop": ("crop about the centre and resize", "ImageOps.fit"),
    "pad": ("resize and add black bars", "ImageOps.pad"),
    "stretch": ("resize", "Image.Image.resize"),
}


def export(run: Path, output: Path, kind: str, overwrite: bool = False, arch: str = "") -> None:
    """Write the model and its description. Without a `kind`, the output's suffix gives it."""
    kind = kind or next((k for k, end in FORMATS.items() if end == output.suffix), "saved_model")
    about = Output(_checked(output, kind), "export", overwrite)
    file = None if kind == "saved_model" else Output(output, "export", overwrite)
    saved = SavedRun(run, arch)
    warn_if_unfinished(run)
    load_tensorflow()  # Quietly, before the next import has Keras load it.
    from libml.networks.plain_keras import foreign_layers, standalone

    model = standalone(saved.classifier, saved.tags)
    if kind == "keras" and (foreign := foreign_layers(model)):
        raise UserError(
            f"A .keras file would need your code for {', '.join(foreign)}. Export a saved_model."
        )
    with explained(f"Cannot write {output}", tf.errors.OpError):
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export", dir=output.parent) as scratch:
            whole = Path(scratch, f"model{FORMATS[kind]}")
            _write(model, whole, kind)
            if file:
                with file.writing() as stream:
                    stream.write(whole.read_bytes())
            else:
                whole.replace(output)
    about.write(json.dumps(_description(saved), sort_keys=True, indent=4) + "\n")
    headed("Model", str(output))
    headed("Classes", f"{about.path}, with how to resize")
    if saved.checkpoint.detector:
        note('The export gives every image a class. Only fewlabels itself says "no class".')
    if saved.network.quantized():
        note(
            "The run was fitted on features from 8-bit weights, and the export has the exact ones, "
            "so its probabilities differ a little. A run with --noquantize exports exactly."
        )


def _checked(output: Path, kind: str) -> Path:
    """Where the description goes."""
    if kind == "saved_model":
        with explained(f"Cannot write {output}"):
            if output.exists() and (not output.is_dir() or any(output.iterdir())):
                raise UserError(f"{output} already exists. Delete it, or name a new folder.")
        return output / "model.json"
    if kind == "keras" and output.suffix != ".keras":
        raise UserError(f"Keras only loads files that end in .keras, and {output} does not.")
    if kind == "onnx" and not importlib.util.find_spec("tf2onnx"):
        raise UserError("ONNX needs one more package: pip install 'tf2onnx>=1.17'.")
    return output.with_name(f"{output.name}.json")


def _write(model: tf.keras.Model, path: Path, kind: str) -> None:
    if kind == "keras":
        model.save(path)
    elif kind == "saved_model":
        model.export(str(path), verbose=False)
    elif kind == "onnx":
        from libml.inference.to_onnx import as_onnx

        with explained("ONNX cannot hold this network", Exception), native_stderr_closed():
            converted = as_onnx(model)
        path.write_bytes(converted)
    else:
        _write(model, graph := path.with_suffix(""), "saved_model")
        with (
            explained("LiteRT cannot hold this network", Exception),
            native_stderr_closed(),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            converter = tf.lite.TFLiteConverter.from_saved_model(str(graph), ["serving_default"])
            converted = converter.convert()
        path.write_bytes(converted)


def _description(saved: SavedRun) -> dict[str, Any]:
    height, width, channels = saved.shape
    fit, window = saved.sizing.fit, saved.sizing.window
    low, high = window.span or (0, 65535)
    bands = f"take the bands {window.bands} (counting from 1), " * bool(window.chosen)
    srgb = "convert it from its colour profile to sRGB, " * (not window.decoder)
    scale = f"if it is not 8-bit map {low:.9g} to 0 and {high:.9g} to 255 (clip and round)"
    return {
        "format": _FORMAT,
        "classes": saved.classes,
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
        "says_no_class": False,
        "tags": saved.tags,  # Each probability is then that of a tag, which is given above a half.
    }
