import json

import pytest

from libml.cli import main


@pytest.fixture
def table(tmp_path, capsys):
    def run(form="json", *more):
        main(["table", str(tmp_path), *map(str, more), f"--format={form}"])
        out = capsys.readouterr().out
        return json.loads(out) if form == "json" else out

    return run
