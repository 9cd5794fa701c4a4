"""Files from phones, scanners and map tools, each beside the pixels that a viewer shows."""

import io
import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import load
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps

COARSE = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
RGB = np.array(Image.fromarray(COARSE).resize((64, 48)))
GREY = np.linspace(0, 255, 48 * 64).round().astype("u2").reshape(48, 64)


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(suffix, write, **flags):
    for name in "ab":
        Path("set", name).mkdir(parents=True, exist_ok=True)
        write(f"set/{name}/1.{suffix}")
    return load("set", **flags).source.train_images[0].astype(int).squeeze()


@pytest.mark.parametrize(
    ("dtype", "hole", "tag"),
    [
        ("f4", np.finfo("f4").min, "-3.4028234663852886e+38"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f4", -9999.9, "-9999.9"),
        ("i2", -9999, "-9999.0"),
        ("u2", 65535, "65535"),
    ],
)
def test_no_data_is_black_and_the_rest_has_its_full_contrast(dtype, hole, tag):
    heights = np.pad((GREY + 500).astype(dtype), ((0, 0), (9, 0)), constant_values=hole)
    found = read("tif", lambda p: tifffile.imwrite(p, heights, extratags=[(42113, "s", 0, tag)]))
    assert_array_equal(found, np.pad(GREY, ((0, 0), (9, 0))))


@pytest.mark.parametrize("top", [255, 65535])
def test_premultiplied_alpha(top):
    alpha = np.where(np.arange(64) < 32, 1, 0.5)[:, None] * np.ones((48, 1, 1))
    stored = np.rint(np.dstack([RGB / 255 * alpha, alpha]) * top).astype(np.min_scalar_type(top))
    found = read(
        "tif", lambda p: tifffile.imwrite(p, stored, extrasamples=[1]), pixel_range="0,65535"
    )
    assert_allclose(found, RGB * alpha + 255 * (1 - alpha), atol=2)


@pytest.mark.parametrize("kind", ["P5", "P6", "P2"])
@pytest.mark.parametrize("most", [4095, 65535])
def test_12_bits_in_a_pgm_or_ppm(kind, most):
    wanted = RGB if kind == "P6" else GREY
    values = wanted.astype(">u2") * np.array(16, ">u2")
    body = (
        " ".join(map(str, values.flat)).encode() if kind == "P2" else values.astype(">u2").tobytes()
    )
    whole = f"{kind}\n# A camera.\n64 48\n{most}\n".encode() + body
    assert_array_equal(
        read("pnm", lambda p: Path(p).write_bytes(whole), pixel_range="0,4080"), wanted
    )


def test_a_palette_of_16_bits():
    colours, numbers = np.unique(RGB.reshape(-1, 3), axis=0, return_inverse=True)
    palette = np.zeros((3, 65536), "u2")
    palette[:, : len(colours)] = colours.T.astype("u2") * 257
    stored = numbers.reshape(48, 64).astype("u2")
    assert_array_equal(read("tif", lambda p: tifffile.imwrite(p, stored, colormap=palette)), RGB)


def profile(wide):
    """sRGB, or that with ProPhoto's primaries."""
    data = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {b"r": (0.798, 0.288, 0), b"g": (0.135, 0.712, 0), b"b": (0.031, 0, 0.825)}
    for name, xyz in primaries.items() if wide else ():
        (start,) = struct.unpack_from(">I", data, data.index(name + b"XYZ", 128) + 4)
        struct.pack_into(">3i", data, start + 8, *(round(one * 65536) for one in xyz))
    return bytes(data)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_colour_profile_is_applied_but_not_for_a_run_of_format_2(suffix):
    profiles = (io.BytesIO(profile(wide)) for wide in (False, True))
    stored = ImageCms.profileToProfile(Image.fromarray(RGB), *profiles)

    def write(path):
        stored.save(path, icc_profile=profile(wide=True))

    assert (
        np.abs(read(suffix, write) - RGB).mean()
        < 1
        < np.abs(np.array(stored, int) - RGB).mean() / 9
    )
    assert_array_equal(read(suffix, write, decoder="format2"), stored)


@pytest.mark.parametrize("data", [profile(wide=False), b"damaged"], ids=["sRGB", "damaged"])
def test_the_usual_profile_or_a_damaged_one_changes_no_bit(data):
    assert_array_equal(read("png", lambda p: Image.fromarray(RGB).save(p, icc_profile=data)), RGB)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_with_a_mistyped_tag_is_turned_as_pillow_turns_a_clean_one(orientation):
    tags = struct.pack("<HHII", 274, 3, 1, orientation) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    found = read("png", lambda p: Image.fromarray(RGB).save(p, exif=exif))
    (clean := Image.fromarray(RGB)).getexif()[274] = orientation
    assert_array_equal(found, ImageOps.exif_transpose(clean))


def heic(path):
    (exif := Image.Exif())[274] = 6
    (picture := Image.fromarray(np.rot90(RGB))).info["exif"] = exif.tobytes()
    pillow_heif.register_heif_opener()
    picture.save(path, "HEIF", quality=-1, chroma=444, exif=exif.tobytes())


def test_heic_is_turned_upright_once():
    assert_allclose(read("HEIC", heic), RGB, atol=4)


def test_a_run_of_format_2_keeps_its_reading_of_no_data():
    """It took 0 for a no-data value that tifffile cannot cast."""

    def write(path):
        tifffile.imwrite(path, GREY.astype("i2") - 100, extratags=[(42113, "s", 0, "-9999.0")])

    assert_array_equal(read("tif", write, pixel_range="-100,155"), GREY)
    found = read("tif", write, pixel_range="-100,155", decoder="format2")
    assert_array_equal(found, GREY * (GREY != 100))
