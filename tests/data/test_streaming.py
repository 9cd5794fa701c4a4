"""`--stream` and `--label_list`: pictures that are decoded from their files for each batch."""

import io
import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import load
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from libml import UserError
from libml.data.feed import Feed, Share
from libml.data.streaming import crops, jpeg
from libml.training.step.replica import Replica

SIDE = 64  # The decoder moves a box by up to a pixel of the result.


def smooth(number, size=(90, 70)):
    noise = np.random.default_rng(number).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(16):
        path = Path("set", "train" if number < 12 else "val", "ab"[number % 2], f"{number:02}.JPEG")
        path.parent.mkdir(parents=True, exist_ok=True)
        smooth(number).save(path, quality=95)
    return Path("set")


def streamed(dataset="set", **settings):
    return load(dataset, stream=True, **{"image_size": SIDE} | settings)


def uniform(count):
    return np.random.default_rng(0).random((count, crops.DRAWS))


def crop_of(data, name):
    row = data.source.files.index(name)
    return data.source.train_images.crops(np.array([row]), uniform(1))[0]


def pillows(picture, least_area=0.5):
    ((top, left, height, width),) = crops.boxes(
        np.array([picture.size[::-1]]), uniform(1), least_area, stretched=False
    ).tolist()
    part = picture.convert("RGB").crop((left, top, left + width, top + height))
    return np.asarray(part.resize((SIDE, SIDE), Image.Resampling.BILINEAR), int)


def test_boxes_lie_in_the_picture_and_have_the_published_areas_and_proportions():
    sizes = np.tile([300, 300], (4000, 1))
    top, left, height, width = crops.boxes(sizes, uniform(4000), 0.08, stretched=False).T
    assert (
        min(top.min(), left.min()) == 0 and max((top + height).max(), (left + width).max()) == 300
    )
    areas, ratios = height * width / 300**2, width / height
    assert areas.min() == pytest.approx(0.08, abs=0.002) and areas.max() > 0.97
    assert [ratios.min(), ratios.max()] == pytest.approx([3 / 4, 4 / 3], abs=0.01)
    assert np.mean(top / np.maximum(300 - height, 1)) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (900, 3)])
@pytest.mark.parametrize("stretched", [False, True])
def test_a_box_fits_any_picture(size, stretched):
    boxes = crops.boxes(np.tile(size, (50, 1)), uniform(50), 0.5, stretched)
    assert (boxes >= [0, 0, 1, 1]).all() and (boxes[:, :2] + boxes[:, 2:] <= size).all()


@pytest.mark.parametrize(
    "size", [(12, 10), (121, 99), (243, 201), (485, 399), (1603, 1201)], ids=str
)
@pytest.mark.parametrize("kind", ["colour", "grey", "progressive"])
def test_a_jpegs_crop_is_pillows_at_every_scale_of_the_decoder(folder, size, kind):
    picture = smooth(0, size).convert("L" if kind == "grey" else "RGB")
    picture.save(path := folder / "train/a/00.JPEG", quality=95, progressive=kind == "progressive")
    assert jpeg.plain_size(path.read_bytes()) == size[::-1]
    found = crop_of(streamed(fit="crop"), "train/a/00.JPEG")
    assert np.abs(found - pillows(Image.open(path))).mean() < 4  # Another picture gives over 50.


@pytest.mark.parametrize("kind", ["png", "cmyk", "turned", "tagged"])
def test_other_pictures_are_cropped_as_predict_reads_them(folder, kind):
    """ImageNet has a PNG and some CMYK files among its JPEGs."""
    picture, path, exif = smooth(0), folder / "train/a/00.JPEG", Image.Exif()
    exif[0x0112] = 6 if kind == "turned" else 1
    if kind == "png":
        picture.save(path, "PNG")
    else:
        picture.convert("CMYK" if kind == "cmyk" else "RGB").save(path, quality=95, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path))
    assert np.abs(crop_of(streamed(fit="crop"), "train/a/00.JPEG") - pillows(upright)).mean() < 4


@pytest.mark.parametrize("fit", ["inset", "stretch"])
def test_whole_images_and_labels_are_those_of_the_cache(folder, tmp_path, fit):
    own, usual = streamed(fit=fit, cache_dir="unused"), load("set", image_size=SIDE, fit=fit)
    assert_array_equal(own.source.train_images[:], usual.source.train_images[:])
    assert_array_equal(own.source.labels, usual.source.labels)
    assert_array_equal(own.valid, usual.valid)
    assert not Path("unused").exists()
    rows = np.array([3, 1])
    assert_array_equal(own.source.keyed(rows)[0], usual.source.keyed(rows)[0])


def test_a_step_has_the_same_crops_in_any_block_and_place_and_other_steps_have_others(folder):
    shutil.copytree(folder, "moved")
    first, second = (Feed(streamed(name), 12, 12, seed=0) for name in ("set", "moved"))
    whole, resumed = first.block(0, 3), second.block(2, 1)
    for name in whole:
        assert_array_equal(resumed[name][0], whole[name][2])
    assert len({image.tobytes() for image in whole["x"][:3].reshape(36, -1)}) == 36


@pytest.mark.parametrize("whole_labeled", [False, True])
def test_a_worker_decodes_only_its_share_in_which_each_device_finds_its_rows(folder, whole_labeled):
    whole = Feed(data := streamed(), 6, 12, seed=0).block(0, 1)
    own = Feed(data, 6, 12, seed=0, share=Share(range(2, 4), 6, whole_labeled)).block(0, 1)
    assert (own["x"].shape[1], own["u"].shape[1]) == (6 if whole_labeled else 2, 4)
    for name, device in itertools.product("xu", (2, 3)):
        found = Replica(device, 6).own_rows(own[name][0], whole[name].shape[1])
        assert_array_equal(found, whole[name][0, device::6])


@pytest.mark.parametrize("damage", ["cut", "text", "gone"])
def test_an_unreadable_picture_is_named_and_can_be_skipped(folder, damage, capsys):
    strict, lenient = streamed(), streamed(skip_unreadable=True)
    content = (path := folder / "train/b/03.JPEG").read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3] if damage == "cut" else b"<html>")
    if damage == "gone":
        path.unlink()
    with pytest.raises(UserError, match=r"(?s)train/b/03.JPEG.*--skip_unreadable"):
        Feed(strict, 12, 0, seed=0).block(0, 1)
    images = Feed(lenient, 12, 0, seed=0).block(0, 2)["x"][:2]
    assert (images == 128).all(axis=(2, 3, 4)).sum(axis=1).tolist() == [1, 1]
    assert "".join(capsys.readouterr()).count("03.JPEG") == 1


def test_pictures_that_are_made_anew_with_the_same_sizes_are_other_data(tmp_path):
    digests = set()
    for start in 0, 10:
        for number in range(4):
            (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
            smooth(start + number).save(tmp_path / "ab"[number % 2] / f"{number}.bmp")
        digests.add(streamed(tmp_path).source.digest)
    assert len(digests) == 2


def test_damaged_headers_never_raise():
    smooth(0).save(file := io.BytesIO(), "JPEG")
    generator, sizes = np.random.default_rng(0), set()
    for _ in range(300):
        damaged = np.frombuffer(file.getvalue(), np.uint8)[: generator.integers(400)].copy()
        damaged[generator.random(len(damaged)) < 0.01] = 255
        sizes.add(jpeg.plain_size(damaged.tobytes()))
    assert {None, (70, 90)} <= sizes


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "00.JPEG,0,0\n03.JPEG,0,1\n",  # As the original's lists are.
        "\ufeffa\\00.JPEG\r\n\r\n./train/b/03.JPEG\r\n03.JPEG",
        "path,label\n/data/set/train/a/00.JPEG,a\n03.JPEG,b",
    ],
)
def test_a_list_chooses_the_labelled_images(folder, stream, text):
    Path("list.txt").write_text(text, encoding="utf-8")
    data = load("set", stream=stream, label_list="list.txt")
    assert [data.source.files[row] for row in data.labeled] == [
        "train/a/00.JPEG",
        "train/b/03.JPEG",
    ]
    assert len(data.unlabeled) == 12


@pytest.mark.parametrize(
    ("dataset", "text", "message"),
    [
        ("set", "01.JPEG\n99.JPEG", "Line 2.*99.JPEG is none of"),
        ("set", "01.JPEG\n12.JPEG", "12.JPEG is none of"),  # A validation image.
        ("set", "00.JPEG", "could be train/a/00.JPEG or train/b/00.JPEG"),
        ("set.1@4-0", "01.JPEG\n02.JPEG", "asks for 4 labels.*lists 2"),
        ("set", "01.JPEG", "list.txt leaves 1 of 2 classes with no label"),
        ("digits", "01.JPEG", "pictures that have names"),
    ],
)
def test_a_list_that_does_not_fit_is_refused(folder, dataset, text, message):
    smooth(99).save(folder / "train/b/00.JPEG")
    Path("list.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        load(dataset, label_list="list.txt")
