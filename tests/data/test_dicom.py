"""DICOM, beside the pixels that the standard has a viewer show."""

import warnings
from pathlib import Path

import numpy as np
import pydicom
import pytest
from helpers import load
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, pack_bits, pixel_array

from libml import UserError
from libml.data import decoders
from libml.data.pictures import try_each
from libml.data.window import IntensityWindow

GREY = np.linspace(0, 255, 48 * 64).round().astype("u2").reshape(48, 64)
RGB = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
BUNDLED = Path(pydicom.__file__).with_name("data") / "test_files"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scan(values, kind="MONOCHROME2", bits=12, syntax=None, **tags):
    made = Dataset()
    made.SOPClassUID = uid.SecondaryCaptureImageStorage
    made.set_pixel_data(values, kind, bits)
    made.update(tags)
    made.file_meta.TransferSyntaxUID = syntax or made.file_meta.TransferSyntaxUID
    return made


def read(first, second=None, name="1.dcm", **flags):
    for folder, one in ("a", first), ("b", second or first):
        Path("set", folder).mkdir(parents=True, exist_ok=True)
        one.save_as(f"set/{folder}/{name}", enforce_file_format=True)
    return np.array(load("set", **flags).source.train_images, int).squeeze()


def groups(slope, intercept):
    rescale, group = Dataset(), Dataset()
    rescale.update({"RescaleSlope": slope, "RescaleIntercept": intercept})
    group.PixelValueTransformationSequence = [rescale]
    return [group]


def floats(values, **tags):
    made = scan(GREY, BitsAllocated=32, FloatPixelData=values.astype("<f4").tobytes(), **tags)
    del made.PixelData, made.BitsStored, made.HighBit, made.PixelRepresentation
    return made


SCALED = {"RescaleSlope": 2, "RescaleIntercept": -100}
ONE_BIT = {"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelData": pack_bits(GREY // 128)}
PADDED = np.where(GREY < 10, 0, GREY)
CASES = {
    "12 bits": (scan(GREY * 16), "", GREY),
    "rescaled": (scan(GREY, **SCALED), "-100,410", GREY),
    "colour": (scan(RGB, "RGB", 8), "", RGB),
    "inverted": (scan(GREY * 16, "MONOCHROME1"), "", 255 - GREY),
    "inverted bytes": (scan(GREY.astype("u1"), "MONOCHROME1", 8), "", 255 - GREY),
    "inverted, signed": (scan(GREY.astype("i2") * 16, "MONOCHROME1", 16), "0,4080", 255 - GREY),
    "inverted, rescaled": (scan(GREY, "MONOCHROME1", **SCALED), "-100,410", 255 - GREY),
    "inverted, padded": (
        scan(GREY * 16, "MONOCHROME1", PixelPaddingValue=0),
        "0,4080",
        (255 - GREY) * (GREY > 0),
    ),
    "enhanced": (scan(GREY, SharedFunctionalGroupsSequence=groups(2, -100)), "-100,410", GREY),
    "enhanced, by frame": (
        scan(
            np.stack([GREY, GREY]), PerFrameFunctionalGroupsSequence=groups(2, -100) + groups(1, 9)
        ),
        "-100,410",
        GREY,
    ),
    "range of padding": (
        scan(
            np.where(GREY < 10, 4000 + GREY, GREY),
            PixelPaddingValue=4009,
            PixelPaddingRangeLimit=4000,
        ),
        "",
        PADDED,
    ),
    "one bit": (scan(GREY.astype("u1"), bits=8, **ONE_BIT), "", GREY // 128 * 255),
    "deflated": (scan(GREY * 16, syntax=uid.DeflatedExplicitVRLittleEndian), "", GREY),
    "deflated frames": (
        scan(np.stack([GREY, GREY // 2]), syntax=uid.DeflatedExplicitVRLittleEndian),
        "",
        GREY,
    ),
    "floats": (floats(GREY / 255), "", GREY),
    "padded floats": (
        floats(np.where(GREY < 10, 9, GREY / 255), FloatPixelPaddingValue=9),
        "",
        PADDED,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_viewer_shows(case):
    made, span, wanted = CASES[case]
    assert_array_equal(read(made, pixel_range=span)[0], wanted)


def test_twelve_bits_stored_as_sixteen_match_their_upright_neighbours():
    found = read(scan(4080 - GREY * 16, "MONOCHROME1", 16), scan(GREY * 16, bits=16))
    assert_array_equal(found, [GREY, GREY])


@pytest.mark.parametrize(
    ("case", "wanted"),
    [
        ("inverted, signed", 0 * GREY),
        ("enhanced", np.rint((GREY + 100) / 2)),
        ("one bit", GREY // 128),
    ],
)
def test_an_earlier_run_still_gets_the_pixels_that_it_has_learnt(case, wanted):
    made, span, _ = CASES[case]
    assert_allclose(read(made, pixel_range=span, decoder="format3")[0], wanted, atol=1)


@pytest.mark.parametrize("name", ["IM0000", "1.IMA", "1.2.840.113619.2"])
def test_scanners_names(name):
    Path("set/a").mkdir(parents=True)
    Path("set/a/README").write_text("Scans. " * 40)
    Path("set/a/DICOMDIR").write_bytes((BUNDLED / "dicomdirtests/DICOMDIR").read_bytes())
    assert_array_equal(read(scan(GREY * 16), name=name), [GREY, GREY])
    Path("t.csv").write_text(f"path,label\nset/a/{name},x\nset/b/{name},y\n")
    assert_array_equal(load("t.csv").source.train_images[1].squeeze(), GREY)


def test_every_bundled_file_is_read_as_pydicom_reads_it_or_refused_with_a_cause():
    paths, causes, syntaxes = sorted(map(str, BUNDLED.glob("*.dcm"))), {}, set()
    for path, found in try_each(paths, lambda one: one.load(), causes, IntensityWindow()):
        with warnings.catch_warnings(action="ignore"):
            try:
                stored = pixel_array(whole := pydicom.dcmread(path), index=0)
            except Exception:
                assert len(causes[path].split()) > 4
                continue
        assert path not in causes, causes[path]
        syntaxes.add(syntax := whole.file_meta.TransferSyntaxUID)
        if whole.PhotometricInterpretation == "PALETTE COLOR":
            assert_allclose(found, apply_color_lut(stored, whole) / 256, atol=1)
        elif syntax == uid.JPEGBaseline8Bit:  # Decoders spread its colours in their own ways.
            assert np.median(np.abs(found.squeeze() - stored.astype(int))) <= 2
        else:
            wanted = apply_modality_lut(stored, whole) * (255 if whole.BitsStored == 1 else 1)
            wanted = np.where(stored == whole.get("PixelPaddingValue"), np.nan, wanted)
            assert_allclose(found.reshape(wanted.shape), wanted, 1e-6, err_msg=path)
    assert syntaxes >= {uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGExtended12Bit}
    assert (BUNDLED / "CT_small.dcm").read_bytes()[:4] == b"II*\0"


def test_a_missing_package_is_named_and_not_remembered(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(decoders._EXTRAS, "DICOM", "not_there")
        with pytest.raises(UserError, match=r"DICOM, which needs .*: pip install not-there"):
            read(scan(RGB, "RGB", 8))
        Image.fromarray(RGB).save("set/a/2.png")
        Image.fromarray(RGB).save("set/b/2.png")
        assert len(load("set", skip_unreadable=True).labeled) == 2
    assert len(load("set", skip_unreadable=True).labeled) == 4
