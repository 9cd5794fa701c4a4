"""The cache of decoded images, shared by several jobs."""

import sys

import numpy as np
from helpers import stripes
from processes import ended, started, wait_until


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
