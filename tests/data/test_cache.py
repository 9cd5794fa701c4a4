"""The cache of decoded images, shared by several jobs."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import assert_holds, load, stripes
from processes import ended, started, wait_until

from libml import UserError


def test_many_jobs_fill_one_cache_once_and_clear_a_dead_jobs_files(tmp_path):
    np.savez(tmp_path / "big.npz", **stripes(train=20_000))
    cache = tmp_path / "cache"
    script = (
        "import sys; from libml.data.loading import DataSettings, load_data; "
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
    assert len([path for path in cache.iterdir() if path.is_dir()]) == 1


@pytest.mark.parametrize("name", ["images.bin", "labels.npy", "keys.npy", "meta.json", "sums.json"])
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
