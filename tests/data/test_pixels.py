"""Deep, planar and many-banded pictures: each reads as its 8-bit twin does, or the run says why."""

import json
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import load, stripes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from test_decoders import profile

from algorithms.supervised import Supervised
from libml import Predictor, UserError
from libml.cli import main
from libml.data.census import concerns

DATA = stripes(18, 6, shape=(12, 12, 1))
X = np.concatenate([DATA["x_train"], DATA["x_test"]])[..., 0]
X[:, 0, :4], X[:, 1, :4] = 0, 255
Y = np.arange(24) // 6 % 3
NAMES = [f"{'train' if i < 18 else 'test'}/{Y[i]}/{i:02}" for i in range(24)]
TINY = {"arch": "mlp", "hidden": 8, "train_kimg": 1, "batch": 256}


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def png(change=lambda a: a):
    return lambda stem, a: Path(f"{stem}.png").write_bytes(imagecodecs.png_encode(change(a)))


def tiff(change, **options):
    return lambda stem, a: tifffile.imwrite(f"{stem}.tif", change(a), **options)


def pages(stem, a):
    with tifffile.TiffWriter(f"{stem}.tif") as file:
        for page in a * 0, a, a:
            file.write(page)


def folder(write, root="set"):
    for name, image in zip(NAMES, X, strict=True):
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        write(f"{root}/{name}", image)
    return root


def pixels(data):
    return np.concatenate([data.source.train_images, data.source.test_images]).astype(int)


def said(data):
    return " ".join([data.describe(True), *concerns(data, False)])


def u2(a):
    return a.astype("u2")


def hot(a):
    deep = u2(a) * 4
    deep[0, 0] = 65535
    return deep


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (png(lambda a: u2(a) * 4), "--pixel_range=0,1020"),
        (png(lambda a: np.dstack([u2(a) * 4] * 3)), "--pixel_range=0,1020"),
        (png(lambda a: 29500 + u2(a)), "--pixel_range=29500,29755"),
        (tiff(lambda a: a.astype("f4") / 255), "--pixel_range=0,1)"),
        (tiff(lambda a: a / 1e6, compression="zlib"), "--pixel_range=0,0.000255"),
        (tiff(lambda a: a.astype("i2") * 8 - 1000, compression="lzw"), "--pixel_range=-1000,1040"),
        (tiff(lambda a: u2(np.stack([a] * 3)) * 257, photometric="rgb", planarconfig=2), "0,65535"),
        (tiff(lambda a: 65535 - u2(a) * 257, photometric="miniswhite", byteorder=">"), "0,65535"),
        (tiff(lambda a: 255 - a, photometric="miniswhite"), ""),
        (tiff(lambda a: np.rot90(u2(a) * 9), extratags=[(274, "H", 1, 6)]), "0,2295"),
        (tiff(lambda a: np.dstack([a, a, a, a * 0 + 40])), "has 4 bands or pages"),
        (png(lambda a: np.dstack([a, a, a, a // 2])), "--bands=alpha takes the last"),
        (tiff(lambda a: np.dstack([a] * 13), planarconfig=1, photometric=1), "has 13 bands"),
    ],
)
def test_it_reads_as_the_8_bit_picture_and_the_run_says_how(write, words):
    data = load(folder(write))
    assert (pixels(data) == X[..., None]).all()
    assert words in said(data)


def test_a_hot_pixel_an_odd_image_and_test_images_do_not_move_the_range():
    folder(png(hot))
    for name in NAMES[0], *NAMES[18:]:
        png(lambda a: u2(a) * 200)(f"set/{name}", X[0])
    assert load("set").source.window.pixel_range == "0,1020"
    assert (pixels(load("set"))[1:18, 1:, :, 0] == X[1:18, 1:]).all()


def test_nan_and_no_data_are_black_and_do_not_count():
    def holes(a):
        return np.where(np.arange(12)[:, None] > 8, [-9999, np.nan] * 6, a + 500.0).astype("f4")

    found = pixels(load(folder(tiff(holes, extratags=[(42113, "s", 0, "-9999")]))))[..., 0]
    assert (found[:, :9] == X[:, :9]).all() and not found[:, 9:].any()


@pytest.mark.parametrize("seed", range(25))
def test_any_scale_type_and_layout_of_a_tiff_or_an_array_gives_the_same_pixels(seed):
    generator = np.random.default_rng(seed)
    dtype = generator.choice(["u2", "i2", "u4", "i4", "f4", "f8"])
    gain, offset = (
        generator.integers(2, 60),
        generator.integers(300, 9000) * (-1) ** ("u" not in dtype),
    )
    bands = generator.integers(2, 9)
    band, first = generator.integers(bands), bool(generator.integers(2))

    def stack(a):
        planes = generator.integers(0, 9, (bands, *a.shape))
        planes[band] = a.astype(int) * gain + offset
        return (planes if first else np.moveaxis(planes, 0, -1)).astype(dtype)

    folder(tiff(stack, planarconfig=1 + first, photometric="minisblack"))
    np.savez(
        "set.npz", x=[*map(stack, X[:18])], y=Y[:18], x_test=[*map(stack, X[18:])], y_test=Y[18:]
    )
    for name in "set", "set.npz":
        data = load(name, bands=str(band + 1))
        assert_array_equal(pixels(data)[..., 0], X)
        assert not list(concerns(data, False))


@pytest.mark.parametrize(
    "write", [tiff(lambda a: np.stack([a * 0, a, a]), imagej=True, metadata={"axes": "CYX"}), pages]
)
def test_a_stack_keeps_its_pages_as_bands(write):
    assert_array_equal(pixels(load(folder(write))), np.stack([X * 0, X, X], -1))
    assert_array_equal(pixels(load("set", bands="2"))[..., 0], X)
    with pytest.raises(UserError, match="it has 3 bands, and --bands is 4"):
        load("set", bands="4")


def test_a_fourth_band_of_an_array_is_named_and_real_transparency_too():
    np.savez("set.npz", x=np.stack([X, X, X, X * 0 + 40], -1), y=Y)
    assert (load("set.npz").source.train_images == X[..., None]).all()
    assert "Bands 1,2,3 are used" in said(load("set.npz"))
    assert load("set.npz", bands="alpha").source.train_images[:].min() == 215
    data = load(folder(png(lambda a: np.dstack([a * 0] * 3 + [a]))))
    assert_array_equal(pixels(data)[..., 0], 255 - X)
    assert "band 4 is taken for transparency" in said(data)


def test_further_frames_are_named():
    def animated(stem, a):
        Image.fromarray(a).save(f"{stem}.gif", append_images=[Image.fromarray(255 - a)])

    assert "Only the first frame or page of train/0/00.gif" in said(load(folder(animated)))


def test_blank_images_are_called_blank_and_not_duplicates():
    text = said(load(folder(png(lambda a: np.dstack([a * 0 + 255] * 3 + [a])))))
    assert "24 of 24 images come out blank or nearly so, such as train/0/00.png" in text
    assert "same image" not in text and "two labels" not in text
    assert_array_equal(pixels(load("set", bands="4"))[..., 0], X)


def test_a_crop_that_cuts_off_much_is_named():
    folder(png(lambda a: np.pad(a, ((0, 0), (0, 288)))))
    assert "cuts off about 96% of 24 images, such as train/0/00.png" in said(
        load("set", fit="crop")
    )
    assert "cuts off" not in said(load("set"))


def test_one_picture_under_two_labels_is_named():
    shutil.copy(f"{folder(png())}/train/0/00.png", "set/train/2/copy.png")
    assert "train/0/00.png ('0') is train/2/copy.png ('2')" in said(load("set"))


@pytest.mark.parametrize("flags", [{"pixel_range": "9"}, {"pixel_range": "5,1"}, {"bands": "0"}])
def test_bad_flags(flags):
    with pytest.raises(UserError, match=f"--{min(flags)} must be"):
        load(folder(png()), **flags)


def test_a_valid_picture_in_another_format_is_not_called_damaged():
    Image.fromarray(X[0]).save(f"{folder(png())}/train/0/a.png", "TGA")
    Path("set/train/0/b.jpg").write_bytes(b"\0\0\0\x18ftypmp42")
    with pytest.raises(UserError, match=r"(?s)a.png: it is TGA.*b.jpg: it is a video") as caught:
        load("set")
    assert "damaged" not in str(caught.value)


def test_predict_and_exports_use_the_runs_range_also_for_one_dark_image(capsys):
    (model := Supervised(**TINY, dataset=folder(png(lambda a: 3000 + u2(a) * 4)))).train()
    predictor, dark = Predictor(model.folder), X[0] // 8
    png(lambda a: 3000 + u2(a) * 4)("dark", dark)
    wanted = predictor.embeddings([dark])
    for given in "dark.png", [3000 + u2(dark) * 4], Image.open("dark.png"):
        assert_array_equal(predictor.embeddings(given), wanted)
    main(["export", str(model.folder), "--output=model.keras"])
    assert json.loads(Path("model.keras.json").read_text())["pixel_range"] == [3000, 4020]
    assert "warning" not in capsys.readouterr().err
    (listed := Supervised(**TINY)).train(x_train=predictor.paths("set/train"), y_train=Y[:18])
    assert_array_equal(Predictor(listed.folder).embeddings("dark.png"), wanted)


def test_a_run_on_8_bits_takes_the_usual_scales_and_says_when_it_has_to_find_one(capsys):
    (model := Supervised(**TINY, dataset=folder(png()))).train()
    wanted = (predictor := Predictor(model.folder)).embeddings(X)
    for given in X / 255, X.astype(float), u2(X) * 257, X / 127.5 - 1:
        assert_array_equal(predictor.embeddings(given), wanted)
    assert not capsys.readouterr().err
    for given in u2(X) * 4, f"{folder(png(lambda a: u2(a) * 4), 'deep')}/train":
        assert_allclose(predictor.embeddings(given)[:18], wanted[:18], atol=1e-6)
        assert "0,1020" in capsys.readouterr().err


def test_a_released_run_keeps_dividing_by_257():
    release = Path(__file__).parents[1] / "releases/55d9af2"
    predictor = Predictor(next(release.glob("finished/*temporal*")))
    png(lambda a: u2(a) * 16)("deep", X[0])
    wanted = predictor.embeddings([np.rint(u2(X[0]) * 16 / 257).astype("u1")])
    for given in "deep.png", [u2(X[0]) * 16]:
        assert_array_equal(predictor.embeddings(given), wanted)


def test_a_released_run_keeps_ignoring_colour_profiles():
    release = Path(__file__).parents[1] / "releases/b7be678"
    predictor, colours = Predictor(next(release.glob("finished/*freematch*"))), np.dstack(X[:3])
    Image.fromarray(colours).save("wide.png", icc_profile=profile(wide=True))
    assert_array_equal(predictor.embeddings("wide.png"), predictor.embeddings([colours]))
