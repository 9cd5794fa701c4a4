"""Writes LiteRT, with the metadata from which MediaPipe reads the names of the classes."""

import contextlib
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from libml.backend.tensorflow import tf

_LABELS = "labels.txt"
# Numbers from TensorFlow Lite's metadata_schema.fbs.
_FEATURES, _IMAGE, _AXIS_LABELS, _COLOURS = 1, 2, 2, {3: 1, 1: 2}


def write_litert(
    saved: Path, path: Path, classes: Sequence[str], channels: int, quantize: bool
) -> None:
    """From a saved model. To `quantize`, its weights get 8 bits."""
    with contextlib.redirect_stdout(io.StringIO()):
        converter = tf.lite.TFLiteConverter.from_saved_model(str(saved), ["serving_default"])
        converter.optimizations = [tf.lite.Optimize.DEFAULT] * quantize
        model = schema.ModelT.InitFromPackedBuf(converter.convert(), 0)
    entry, buffer = schema.MetadataT(), schema.BufferT()
    entry.name, entry.buffer, buffer.data = (
        "TFLITE_METADATA",
        len(model.buffers),
        _metadata(channels),
    )
    model.buffers, model.metadata = [*model.buffers, buffer], [*(model.metadata or ()), entry]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    with zipfile.ZipFile(path, "a") as archive:  # The file is a model and an archive at once.
        archive.writestr(
            zipfile.ZipInfo(_LABELS), "".join(f"{' '.join(one.split())}\n" for one in classes)
        )


def _metadata(channels: int) -> bytes:
    """It says that the input is an image, and that the output's classes are in the archive."""
    builder = flatbuffers.Builder()

    def table(offsets: dict[int, int], numbers: dict[int, int]) -> int:
        """Each field by its position in the schema."""
        builder.StartObject(1 + max([0, *offsets, *numbers]))
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in numbers.items():
            builder.PrependUint8Slot(slot, number, 0)
        return builder.EndObject()

    def listed(offset: int) -> int:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def tensor(name: str, kind: int, properties: int, further: dict[int, int]) -> int:
        content = table({1: properties}, {0: kind})
        return listed(table({0: builder.CreateString(name), 3: content, **further}, {}))

    labels = listed(table({0: builder.CreateString(_LABELS)}, {2: _AXIS_LABELS}))
    images = tensor("images", _IMAGE, table({}, {0: _COLOURS[channels]}), {})
    chances = tensor("probabilities", _FEATURES, table({}, {}), {6: labels})
    graphs = listed(table({2: images, 3: chances}, {}))
    builder.Finish(table({3: graphs, 7: builder.CreateString("1.0.0")}, {}), b"M001")
    return bytes(builder.Output())
