"""The cache of decoded images, shared by several jobs."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import assert_holds, load, save_pictures, stripes, write_rows
from numpy.testing import assert_array_equal
from processes import ended, started, wait_until

from libml import UserError
from libml.cli import main
from libml.data.importers.npz import save_arrays


def test_many_jobs_fill_one_cache_once_and_clear_a_dead_jobs_files(tmp_path):
    np.savez(tmp_path / "big.npz", **stripes(train=20_000))
    cache = tmp_path / "cache"
    script = (
        "import sys; from libml.data.loading import load_data; "
        "from libml.data.settings import DataSettings; "
        "print(load_data(DataSettings(dataset=sys.argv[1], cache_dir=sys.argv[2], image_size=16)"
        ").source.digest)"
    )
    command = sys.executable, "-c", script, tmp_path / "big.npz", cache
    with started(*command) as dying:
        wait_until(lambda: list(cache.glob(".*.partial")), dying)
    assert list(cache.glob(".*.partial"))
    with started(*command) as a, started(*command) as b, started(*command) as c:
        codes, outputs = zip(*map(ended, (a, b, c)), strict=True)
    assert codes == (0, 0, 0)
    assert "".join(outputs).count("Reading big") == 1
    assert len({output.split()[-1] for output in outputs}) == 1
    assert len(list(cache.glob("*/meta.json"))) == 1 and not list(cache.glob(".*.partial"))


@pytest.mark.parametrize("name", ["*/*.bin", "rows.npz", "meta.json", "sums.json"])
@pytest.mark.parametrize("cut", [False, True])
def test_a_damaged_entry_is_made_again(name, cut, stripes_npz, tmp_path, capsys):
    digest = load(stripes_npz, cache_dir=tmp_path).source.digest
    (path,) = tmp_path.glob(f"*/{name}")
    good = path.read_bytes()
    path.write_bytes(good[:-9] if cut else good[:-2] + bytes([good[-2] ^ 1]) + good[-1:])
    source = load(stripes_npz, cache_dir=tmp_path).source
    assert "is damaged, and is made again" in capsys.readouterr().err
    assert source.digest == digest
    assert_holds(source, stripes())


def test_a_full_disk_is_told_in_a_fitting_unit(stripes_npz, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2000))
    with pytest.raises(UserError, match=r"need 17\.4 kB, and .* has 2\.00 kB free"):
        load(stripes_npz, cache_dir=tmp_path)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_relabelling_or_adding_images_costs_only_what_is_new(tmp_path):
    images, cache = stripes(shape=(32, 32, 3))["x_train"], tmp_path / "cache"
    save_pictures(tmp_path, images, names := [f"{n:02}.png" for n in range(90)])
    for count, labels in (60, 4), (60, 30), (90, 9), (75, 20):
        rows = [{"path": name, "label": "ab"[n % 2] * (n < labels)} for n, name in enumerate(names)]
        write_rows(tmp_path / "t.csv", rows[:count])
        source = load(tmp_path / "t.csv", cache_dir=cache).source
        order = [names.index(name) for name in source.files]
        assert_array_equal(source.train_images, images[order])
        assert_array_equal(
            source.train_images[np.array([[-1, 0]])], images[[[order[-1], order[0]]]]
        )
    assert sum(path.stat().st_size for path in cache.rglob("*.bin")) == images.nbytes
    assert size_of(cache) < 1.2 * images.nbytes


def test_arrays_with_other_labels_are_kept_once(tmp_path):
    arrays = stripes(shape=(32, 32, 3))
    for turn in range(3):
        arrays["y_train"] = np.roll(arrays["y_train"], turn)
        path = save_arrays(arrays, tmp_path / "arrays")
        assert_holds(load(path, cache_dir=tmp_path).source, arrays)
    assert size_of(tmp_path) < 2.2 * 120 * 32 * 32 * 3  # As given, and as decoded.


def test_the_command_shows_the_cache_and_clears_only_its_own(stripes_npz, tmp_path, capsys):
    theirs = [tmp_path / name for name in ("pixels/a.bin", "features/b.npz", "c-1/meta.json")]
    for path in *theirs, tmp_path / f"features/net-{'0' * 16}/rows.npz":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x" * 1500)
    load(stripes_npz, cache_dir=tmp_path)
    save_arrays(stripes(), tmp_path / "arrays")

    def shown(*flags):
        capsys.readouterr()
        main(["cache", f"--cache_dir={tmp_path}", *flags])
        return [line[:9].strip() for line in capsys.readouterr().out.splitlines()[1:]]

    images, features, arrays = shown()
    assert 23 < float(images.removesuffix(" kB")) < 30 and features == "1.50 kB"
    assert shown("--clear") == ["empty", "empty", arrays] and arrays != "empty"
    assert shown("--clear", "arrays") == ["empty"] * 3
    assert {path for path in tmp_path.rglob("[!.]*") if path.is_file()} == set(theirs)
    assert_holds(load(stripes_npz, cache_dir=tmp_path).source, stripes())


def test_a_killed_writers_features_are_swept_by_the_next_run(stripes_npz, tmp_path):
    (folder := tmp_path / f"features/net-{'0' * 16}").mkdir(parents=True)
    (left := folder / f".rows.npz.00000000-1-{'0' * 12}.partial").touch()
    os.utime(left, (0, 0))
    load(stripes_npz, cache_dir=tmp_path)
    assert not left.exists()
