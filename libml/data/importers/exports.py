"""What labelling tools export, as flat records: JSON of several kinds, CVAT's XML, and Parquet."""

import collections
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from libml.data.source import check_count, file_identity
from libml.data.walk import is_picture
from libml.utils.errors import UserError, explained
from libml.utils.files import cache_root
from libml.utils.partials import whole_folder

Flat = dict[str, Any]
_ODD_SHAPE = ValueError, TypeError, LookupError, AttributeError, RecursionError, SyntaxError
_KINDS = "it is no export of Label Studio, COCO or FiftyOne, and no list of records."


class Export(NamedTuple):
    """A record for each picture."""

    records: list[Flat]
    answers: str = ""  # The key of the labels, if the format leaves no doubt.


def read_export(path: Path, cache_dir: str) -> Export:
    """By the file's suffix."""
    with explained(f"Cannot read {path}", *_ODD_SHAPE):
        match path.suffix.lower():
            case ".parquet":
                return _parquet(path, cache_dir)
            case ".xml":
                return _cvat(ElementTree.parse(path).getroot())
            case ".jsonl":
                lines = path.read_text(encoding="utf-8-sig").split("\n")
                return _json([_line(path, *one) for one in enumerate(lines, 1) if one[1].strip()])
        return _json(json.loads(path.read_text(encoding="utf-8-sig")))


def _line(path: Path, number: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"Line {number} of {path} is not one JSON record: {error.msg}.") from error


def _json(whole: Any) -> Export:
    if not (whole and isinstance(whole, list | dict)):
        raise ValueError(_KINDS)
    if isinstance(whole, list):
        return _label_studio(whole)
    if whole.keys() >= {"images", "annotations", "categories"}:
        return _coco(whole)
    if "samples" in whole:
        return _fiftyone_samples(whole["samples"])
    if isinstance(whole.get("labels"), dict):
        return _fiftyone(whole["labels"], whole.get("classes"))
    if all(map(is_picture, whole)):
        return _fiftyone(whole, None)
    raise ValueError(_KINDS)


def _label_studio(tasks: list[Flat]) -> Export:
    """Each question is a column. Records that are flat already stay so."""
    records, questions, answered = [], set[str](), False
    for task in tasks:
        if not isinstance(task.get("data"), dict):
            records.append(task)
            continue
        answers = collections.defaultdict[str, list[Any]](list)
        made = [a["result"] for a in task.get("annotations", []) if not a.get("was_cancelled")]
        for result in (result for results in made for result in results):
            value, question = result.get("value", {}), result.get("from_name", "choice")
            paths = [{"taxonomy": [path]} for path in value.get("taxonomy", [])]
            for answer in value.get("choices", []) + paths:
                answers[question] += [answer] * (answer not in answers[question])
        records.append(task["data"] | answers)
        questions, answered = questions | answers.keys(), answered or any(made)
    if answered and not questions:
        raise ValueError("its answers are not Choices or a Taxonomy, which give an image a class.")
    return Export(records, min(questions) if len(questions) == 1 else "")


def _coco(whole: Flat) -> Export:
    """An image has the category of its annotations. One with a score is a prediction."""
    names = {category["id"]: category["name"] for category in whole["categories"]}
    found = collections.defaultdict[Any, list[tuple[str, bool]]](list)
    for one in whole["annotations"]:
        found[one["image_id"]].append((names[one["category_id"]], one.get("score", 1) < 1))
    return Export([_record(one["file_name"], found[one["id"]]) for one in whole["images"]])


def _cvat(root: ElementTree.Element) -> Export:
    images = root.findall("image")
    if root.tag != "annotations" or not images:
        raise ValueError('it is no export in the format "CVAT for images".')
    if root.find("image/tag") is None and root.find("image/*") is not None:
        raise ValueError("it is an export of CVAT with shapes only. Give each image a tag there.")
    records = []
    for image in images:
        tags = [(tag.attrib["label"], tag.get("source") == "auto") for tag in image.findall("tag")]
        records.append(_record(image.attrib["name"], tags) | {"subset": image.get("subset")})
    return Export(records)


def _fiftyone(labels: Flat, classes: list[str] | None) -> Export:
    def label(value: Any) -> tuple[Any, bool]:
        own = value if isinstance(value, dict) else {"label": value}
        name = classes[own["label"]] if classes and isinstance(own["label"], int) else own["label"]
        return name, own.get("confidence") is not None

    lists = {name: value if isinstance(value, list) else [value] for name, value in labels.items()}
    return Export([_record(name, map(label, values)) for name, values in lists.items()])


def _fiftyone_samples(samples: list[Flat]) -> Export:
    """Each field of classifications is a column, unless it is a model's."""
    records = []
    for sample in samples:
        fields = {name: one for name, one in sample.items() if isinstance(one, dict)}
        labels = {
            k: v["label"] for k, v in fields.items() if "label" in v and not v.get("confidence")
        }
        records.append({"path": sample["filepath"], "marks": sample.get("tags")} | labels)
    names = {name for record in records for name in record} - {"path", "marks"}
    return Export(records, min(names) if len(names) == 1 else "")


def _record(path: str, labels: Iterable[tuple[Any, bool]]) -> Flat:
    """Each label comes with whether a model gave it. A person's wins."""
    given = [(label, predicted) for label, predicted in labels if label is not None]
    own = list(dict.fromkeys(label for label, predicted in given if not predicted))
    if own or not given:
        return {"path": path, "label": own}
    return {"path": path, "label": given[0][0], "status": "predicted"}


def _parquet(path: Path, cache_dir: str) -> Export:
    """As Hugging Face's datasets writes it, classes are numbered and pictures may be inside."""
    import pyarrow.parquet

    with explained(f"Cannot read {path}", pyarrow.ArrowException):
        file = pyarrow.parquet.ParquetFile(path)
        check_count(file.metadata.num_rows)
        schema = file.schema_arrow
        inside = [
            one.name
            for one in schema
            if re.match("(large_)?binary|struct<.*bytes: ", str(one.type))
        ]
        records = file.read([name for name in schema.names if name not in inside]).to_pylist()
        for name in inside:
            folder = (
                cache_root(cache_dir).resolve()
                / "arrays"
                / file_identity([path.resolve(), name])[:16]
            )
            batches = file.iter_batches(64, columns=[name])
            files = _unpacked((cell for one in batches for cell in one[0].to_pylist()), folder)
            for record, place in zip(records, files, strict=True):
                record[name] = place
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    for name, feature in about.get("info", {}).get("features", {}).items():
        if isinstance(feature, dict) and "names" in feature:
            classes = dict(enumerate(feature["names"]))
            for record in records:
                record[name] = classes.get(record[name])
    return Export(records)


def _unpacked(cells: Iterable[Any], folder: Path) -> list[str]:
    """The path of each cell's picture. Those given as bytes are written to the folder, once."""
    index = folder / "files.json"
    if not index.exists():
        with whole_folder(folder) as partial:
            files = []
            for row, cell in enumerate(cells):
                own = cell if isinstance(cell, dict) else {"bytes": cell}
                files.append(own.get("path") or "")
                if own["bytes"]:  # A decoder goes by the contents, so any picture's suffix will do.
                    name = re.sub(r"[^\w.-]", "_", Path(files[-1]).name)[-50:]
                    name = f"{row}-{name}" if is_picture(name) else f"{row}.png"
                    (partial / name).write_bytes(own["bytes"])
                    files[-1] = str(folder / name)
            (partial / index.name).write_text(json.dumps(files))
    return json.loads(index.read_text())
