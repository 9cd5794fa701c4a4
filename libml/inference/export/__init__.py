"""`fewlabels export`: a run as a model that loads without this package, and answers as it does."""

from __future__ import annotations

import importlib.util
import json
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from libml.backend.tensorflow import load_tensorflow, native_stderr_closed, tf
from libml.config.settings import Settings
from libml.inference.export.companions import description, example
from libml.inference.export.resizing import resized
from libml.inference.export.trial import trial
from libml.inference.saved_run import SavedRun
from libml.inference.threshold import HELP, Threshold
from libml.store.records import warn_if_unfinished
from libml.utils.console import headed, note
from libml.utils.errors import UserError, explained
from libml.utils.outputs import Output

FORMATS = {"saved_model": "", "keras": ".keras", "litert": ".tflite", "onnx": ".onnx"}


class ExportOptions(Settings):
    """The command's own flags."""

    format: Annotated[
        Literal["", "saved_model", "keras", "litert", "onnx"], "By default, the suffix decides."
    ] = ""
    quantize: Annotated[bool, "Give ONNX or LiteRT 8-bit weights, and try the result."] = False
    fixed_size: Annotated[
        bool, "Leave the resizing out of ONNX or a saved model, as OpenCV's cv2.dnn needs."
    ] = False
    threshold: Annotated[str, HELP] = ""


def export(
    run: Path, output: Path, options: ExportOptions, overwrite: bool = False, arch: str = ""
) -> None:
    """Write the model, its description, and a program that runs it."""
    by_suffix = next((k for k, end in FORMATS.items() if end == output.suffix), "saved_model")
    kind = options.format or by_suffix
    if options.quantize and kind not in ("litert", "onnx"):
        raise UserError("--quantize is for ONNX and LiteRT. Name a .onnx or a .tflite file.")
    about_file, program = (Output(one, "export", overwrite) for one in _beside(output, kind))
    file = None if kind == "saved_model" else Output(output, "export", overwrite)
    saved = SavedRun(run, arch)
    threshold = Threshold.parse(options.threshold, saved)
    warn_if_unfinished(run)
    about = description(
        saved, kind in ("onnx", "saved_model") and not options.fixed_size, threshold
    )
    load_tensorflow()  # Quietly, before the next import has Keras load it.
    from libml.inference.export.answers import standalone

    model = standalone(saved, threshold)
    with explained(f"Cannot write {output}", tf.errors.OpError):
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export", dir=output.parent) as scratch:
            whole = Path(scratch, f"model{FORMATS[kind]}")
            _write(model, whole, kind, about, options)
            if file:
                with file.writing() as stream:
                    stream.write(whole.read_bytes())
            else:
                whole.replace(output)
    about_file.write(json.dumps(about, sort_keys=True, indent=4) + "\n")
    program.write(example(saved, kind, output, about_file.path, about))
    size = sum(one.stat().st_size for one in ([output] if file else output.rglob("*")))
    headed("Model", f"{output}, {size / 1e6:.1f} MB")
    headed("Classes", str(about_file.path))
    headed("Example", f"{program.path} runs it on pictures, with no need of fewlabels")
    if options.quantize:
        headed("Trial", trial(saved, output, kind, threshold))
    if saved.network.quantized():
        note(
            "The run has features from 8-bit weights, whose rounding no export can repeat, so "
            "about one answer in a hundred differs. Train without --quantize for an exact export."
        )


def _beside(output: Path, kind: str) -> tuple[Path, Path]:
    """Where the description and the program go."""
    if kind == "saved_model":
        with explained(f"Cannot write {output}"):
            if output.exists() and (not output.is_dir() or any(output.iterdir())):
                raise UserError(f"{output} already exists. Delete it, or name a new folder.")
        return output / "model.json", output / "model.py"
    if kind == "keras" and output.suffix != ".keras":
        raise UserError(f"Keras only loads files that end in .keras, and {output} does not.")
    if kind == "onnx" and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise UserError("ONNX needs two more packages: pip install 'tf2onnx>=1.17' onnxruntime.")
    return output.with_name(f"{output.name}.json"), output.with_name(f"{output.name}.py")


def _write(
    model: tf.keras.Model, path: Path, kind: str, about: dict[str, Any], options: ExportOptions
) -> None:
    from libml.networks.plain_keras import foreign_layers

    shape = about["height"], about["width"], about["channels"]
    sides = (None, None) if about["any_size"] else shape[:2]
    images = tf.TensorSpec((None, *sides, shape[2]), tf.uint8, "images")

    def serve(images: tf.Tensor) -> tf.Tensor:
        return model(resized(images, shape, about["fit"]) if about["any_size"] else images)

    if kind == "keras":
        if foreign := ", ".join(foreign_layers(model)):
            raise UserError(
                f"A .keras file would need your code for {foreign}. Export a saved_model."
            )
        model.save(path)
    elif kind == "onnx":
        from libml.inference.export.to_onnx import write_onnx

        with explained("ONNX cannot hold this network", Exception), native_stderr_closed():
            write_onnx(serve, images, path, options.quantize)
    else:
        archive = tf.keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", serve, [images])
        archive.write_out(str(folder := path.with_suffix("")), verbose=False)
    if kind == "litert":
        from libml.inference.export.to_litert import write_litert

        with explained("LiteRT cannot hold this network", Exception), native_stderr_closed():
            write_litert(folder, path, about["classes"], shape[2], options.quantize)
