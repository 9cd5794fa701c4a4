"""Every command and public method, beside the time that its job needs.

python -m benchmarks.interfaces [commands] [methods]

It needs `caltech_2k` under $ML_DATA, Linux and a quiet machine, and writes results/labelling/.
A pile is 200 or 2,000 of those photos, with a fifth labelled. It has a cache of its own.
"""

import contextlib
import functools
import itertools
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub.constants import HF_HOME
from PIL import Image

from benchmarks.answering import FOLDER
from fewlabels import FixMatch, Pile, Predictor
from libml.backend.hardware import prefers_int8
from libml.networks.backbone import Backbone
from libml.networks.settings import NetworkSettings
from libml.store.records import one_run
from libml.utils.cells import as_csv
from libml.utils.console import muted
from libml.utils.files import read_json, write_json

_SIZES, _SIDE, _CAMERA = (200, 2000), 168, (4000, 3000)
_FROZEN = "train label_spreading --preset=frozen --nounlisted"
# With the cache of `train`, a CPU that has no use for 8 bits would find no picture new.
_LABELLING = f"--image_size={_SIDE} --cache_dir=labelling"
_DIGITS = "fixmatch --dataset=digits.1@40-0 --preset=quick"

# The peak that `wait4` gives includes that of the parent.
_WITH_PEAK = """import atexit, libml.cli
atexit.register(lambda: print(open("/proc/self/status").read()))
libml.cli.main()"""


class Timing(NamedTuple):
    """Seconds, but for the memory."""

    wall: float
    cpu: float = 0
    gigabytes: float = 0


Row = tuple[str, Timing, float]  # With the seconds that the job needs.


def commands() -> Iterator[Row]:
    """Each in a new process."""
    start = min(_process("-c", "import numpy, PIL.Image").wall for _ in range(3))
    tensorflow = min(_process("-c", "import tensorflow, keras").wall for _ in range(2))
    exact, rough = _pass(False), _pass(prefers_int8())
    for line in "--help", "train fixmatch --help", "cache":
        yield line, _command(line), start
    for size in _SIZES:
        paths, pile = _pile(size), f"{size}/pile.csv"
        read, checked = start + _reading(paths), start + _seconds(_bytes, paths)
        train, run = f"{_FROZEN} --dataset={pile} --train_dir=runs{size}", f"runs{size}"
        for title, line, need in [
            (
                "train, new pictures",
                f"{train} --image_size={_SIDE}",
                tensorflow + read + size * exact,
            ),
            ("train, a finished run", f"{train} --image_size={_SIDE}", checked),
            ("resume, a finished run", f"resume {run}/*/", checked),
            ("suggest, new pictures", _suggest(pile), read + size * rough),
            ("suggest again", _suggest(pile), checked),
            ("label, until it serves", f"label {pile} {_LABELLING} --noopen", checked),
            ("inspect", f"inspect {pile} --image_size={_SIDE} --overwrite", checked),
            ("predict, known pictures", f"predict {run} {pile}", checked),
            ("evaluate", f"evaluate {run} {size}/truth.csv", checked),
            ("report", f"report {run} --overwrite", checked),
        ]:
            yield f"{title}, {size:,}", _command(line), need
    for name in "first.png", "second.png":
        Image.open(paths[0]).rotate(len(name)).save(name)
        yield "predict, one new picture", _command(f"predict {run} {name}"), start + exact
    for name in "model.onnx", "model.tflite", "model.keras", "saved":
        yield f"export {name}", _command(f"export {run} --output={name}"), tensorflow
    photos = _camera_photos(paths[:100])
    need = start + _reading(photos) + len(photos) * rough
    yield "suggest, 100 camera photos", _command(_suggest("camera")), need
    _command(f"{_FROZEN} --dataset={_SIZES[0]}/pile.csv --image_size=56 --train_dir=small")
    for title, line in [
        ("train with steps", f"train {_DIGITS} --train_dir=digits{{0}} --train_kimg={{0}}"),
        ("distill", "distill small --train_kimg={0}"),
    ]:
        short, long = (_command(line.format(kimg)) for kimg in (1, 2))
        yield title, long, tensorflow + 2 * max(long.wall - short.wall, 0)
    for line in "check pseudo_label", "doctor":
        yield line, _command(line), tensorflow
    yield from _many_runs(start)


def _many_runs(start: float) -> Iterator[Row]:
    """Copies of one run, as those of a sweep over ten seeds and many rates."""
    run = one_run(Path("digits1"))
    for count in 100, 1000:
        rates = [n / 1000 for n in range(1, count // 10 + 1)]
        for lr, seed in itertools.product(rates, range(10)):
            copy = Path(f"many{count}/{lr}-{seed}")
            shutil.copytree(run, copy, copy_function=os.link)
            record = read_json(copy / "args/run.json")
            for part in "settings", "flags":
                record[part] |= {"lr": lr, "seed": seed}
            write_json(copy / "args/run.json", record)
        Path(f"{count}.toml").write_text(
            f'[flags]\nmethod = "fixmatch"\ndataset = "digits.1@40-0"\npreset = "quick"\n'
            f'train_kimg = 1\ntrain_dir = "many{count}"\n'
            f"[grid]\nlr = {rates}\nseed = {[*range(10)]}\n"
        )
        files = [
            *Path(f"many{count}").glob("*/args/run.json"),
            *Path(f"many{count}").glob("*/stats/reports.json"),
        ]
        need = start + _seconds(lambda some: [*map(read_json, some)], files)
        for line in f"table many{count}", f"table {count}.toml", f"sweep {count}.toml --status":
            title = line.replace(f"many{count}", "FOLDER").replace(f"{count}.toml", "FILE")
            yield f"{title}, {count:,} runs", _command(line), need


def methods() -> Iterator[Row]:
    """In a process that has used each before. A pile's need is one fit of its classifier."""
    for size in _SIZES:
        paths, truth = _pile(size), f"{size}/truth.csv"
        names = {str(path): path.parent.name for path in paths}
        pile = Pile(f"{size}/pile.csv", image_size=_SIDE, unlisted=False)
        pile.labels()

        def refitted(change: Callable[[], object], pile: Pile = pile) -> Callable[[], object]:
            return lambda: (change(), pile.ask(1))

        first, second, third = pile.classes()[:3]
        asked, answered = pile.ask(10), [path for path in names if names[path] == first][:1]
        calls: dict[str, Callable[[], object]] = {
            "Pile(), again": functools.partial(Pile, f"{size}/pile.csv"),
            "answer, then ask": refitted(
                functools.partial(pile.answer, {p: names[p] for p in asked})
            ),
            **{name: getattr(pile, name) for name in ("ask", "classes", "labels", "probabilities")},
            **{name: getattr(pile, name) for name in ("accuracy", "counts", "check")},
            "rename": functools.partial(pile.rename, third, "renamed"),
            "merge": functools.partial(pile.merge, "renamed", second),
            "split": functools.partial(pile.split, first, dict.fromkeys(answered, "part")),
            "remove": functools.partial(pile.remove, "part"),
            "undo": pile.undo,
            "redo": pile.redo,
        }
        fit = _fit(truth)
        for name, call in calls.items():
            yield f"Pile: {name}, {size:,}", Timing(_seconds(call)), fit
        copying = _seconds(lambda some: [shutil.copy(path, "copy") for path in some], paths)
        yield (
            f"Pile: copy_into, {size:,}",
            Timing(_seconds(pile.copy_into, f"sorted{size}")),
            fit + copying,
        )
        run = pile.train()
        pile.answer({path: names[path] for path in pile.ask(1)})
        yield f"Pile: train, {size:,}", Timing(_seconds(pile.train)), 6 * fit
        if size == _SIZES[0]:
            pile.search("a face")
            yield f"Pile: search, {size:,}", Timing(_seconds(pile.search, "a face")), fit
    yield from _predictor(run, paths)
    model = FixMatch(dataset="digits.1@40-0", preset="quick", train_kimg=1)
    yield "Model: inspect_step", Timing(_seconds(model.inspect_step)), 0
    yield "Model: train", Timing(_seconds(model.train)), 0
    model.predict(digits := np.zeros((1000, 16, 16), np.uint8))
    yield "Model: predict, 1,000", Timing(_seconds(model.predict, digits)), 0


def _predictor(run: Path, paths: list[Path]) -> Iterator[Row]:
    """By the image. The first need is the network's pass, and the others are the row before's."""
    yield "Predictor()", Timing(_seconds(Predictor, run)), _seconds(_bytes, [*run.glob("tf/*.npz")])
    predictor, new = Predictor(run), [f"new{n}.jpg" for n in range(160)]
    for name, path in zip(new, paths, strict=False):
        Image.open(path).rotate(180).save(name)
    for warming in new[:16], new[16], paths[0]:
        predictor.predict(warming)

    def each(batches: Sequence[Any], size: int = 1) -> Timing:
        return Timing(statistics.median(_seconds(predictor.predict, b) for b in batches) / size)

    batch = each([new[n : n + 16] for n in range(32, 128, 16)], 16)
    yield "Predictor: one of 16 new images", batch, _pass(False)
    yield "Predictor: one new image", (single := each(new[128:])), batch.wall
    yield "Predictor: one cached image", each(paths[1:33]), single.wall
    yield (
        "Predictor: one of 16 cached images",
        each([paths[n : n + 16] for n in range(48, 144, 16)], 16),
        batch.wall,
    )


def _fit(table: str) -> float:
    from benchmarks.pile_draws import pile

    one = pile(str(Path(table).resolve()), 1, image_size=_SIDE, unlisted=False)
    pool = one.pool(one.at_random(len(one.features) // 5, 1))
    return min(_seconds(pool.guess) for _ in range(3))


def _suggest(pile: str) -> str:
    output = f"--output=next{Path(pile).parts[0]}.csv --overwrite"
    return f"suggest {pile} {_LABELLING} --count=20 {output}"


@functools.cache
def _pile(size: int) -> list[Path]:
    """Two piles share no picture. Each has a table with some labels, and one with all."""
    every = sorted(Path(os.environ["ML_DATA"], "caltech_2k").rglob("*.jpg"))
    order = np.random.default_rng(0).permutation(len(every))
    paths = [every[n] for n in (order[-size:] if size == _SIZES[0] else order[:size])]
    Path(str(size)).mkdir()
    for name, step in ("pile", 5), ("truth", 1):
        rows = ((str(p), p.parent.name * (n % step == 0)) for n, p in enumerate(paths))
        Path(f"{size}/{name}.csv").write_text(as_csv([("path", "label"), *rows]))
    return paths


def _camera_photos(paths: list[Path]) -> list[Path]:
    """Enlarged to 12 megapixels, with a sensor's noise."""
    Path("camera").mkdir()
    noise = Image.effect_noise(_CAMERA, 40).convert("RGB")
    for number, path in enumerate(paths):
        large = Image.open(path).convert("RGB").resize(_CAMERA, Image.Resampling.BILINEAR)
        Image.blend(large, noise, 0.1).save(f"camera/{number}.jpg", quality=92)
    return sorted(Path("camera").iterdir())


@functools.cache
def _pass(quantize: bool) -> float:
    """Of one image through DINOv2, with all cores busy."""
    network = NetworkSettings.of({"arch": "dinov2_small", "frozen": True, "quantize": quantize})
    images = np.zeros((64, _SIDE, _SIDE, 3), np.uint8)
    backbone = Backbone(network, images.shape[1:], "need")
    return min(_seconds(lambda: [*backbone.embedded(images)]) for _ in range(3)) / len(images)


def _reading(paths: Sequence[Path]) -> float:
    """The fastest way to small pictures: a JPEG is decoded at up to an eighth of its size."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        small = functools.partial(threads.map, lambda p: Image.open(p).thumbnail((_SIDE, _SIDE)))
        return _seconds(lambda: list(small(paths)))


def _bytes(paths: Sequence[Path]) -> None:
    for path in paths:
        path.read_bytes()


def _seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def _command(line: str) -> Timing:
    words = [str(next(Path().glob(word))) if "*" in word else word for word in line.split()]
    return _process("-c", _WITH_PEAK, *words)


def _process(*arguments: str) -> Timing:
    """Until it ends, or prints the address that it serves."""
    start, wall, said = time.perf_counter(), 0.0, []
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, *arguments], **pipes) as process:
        for line in process.stdout or ():
            said.append(line)
            if "http://" in line and "label" in arguments and not wall:
                wall = time.perf_counter() - start
                process.terminate()
        _, status, usage = os.wait4(process.pid, 0)
    if status and not wall:
        raise RuntimeError("".join(said))
    cpu, peak = usage.ru_utime + usage.ru_stime, re.findall(r"VmHWM:\s*(\d+)", "".join(said))
    return Timing(wall or time.perf_counter() - start, cpu, sum(map(int, peak)) / 1e6)


if __name__ == "__main__":
    for part in commands, methods:
        if part.__name__ not in sys.argv[1:] and sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), muted():
            os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is compiled.
            os.environ |= {"HF_HOME": HF_HOME, "XDG_CACHE_HOME": scratch}
            _pile.cache_clear()
            found = {}
            for title, timing, need in part():
                figures = timing._asdict() | {"need": need}
                found[title] = {name: float(f"{value:.3g}") for name, value in figures.items()}
                print(title, found[title], file=sys.stderr, flush=True)
        write_json(FOLDER / f"{part.__name__}.json", [{"title": k} | v for k, v in found.items()])
