"""Records a release's piles for test_released_piles.py, in the same way as record.py its runs.

cd tests/releases/COMMIT
PYTHONPATH=CHECKOUT_OF_COMMIT:CHECKOUT_OF_COMMIT/tests python ../record_piles.py
"""

import json
from pathlib import Path

from helpers import load, read_rows, write_rows
from record import small_dinov2

from libml import Pile

PICTURES = "../b7be678/pictures"
PATHS = sorted(map(str, Path(PICTURES).iterdir()))


def with_classes():
    given = [{"path": path, "label": "ab"[n % 2] * (n < 8)} for n, path in enumerate(PATHS)]
    write_rows("given.csv", given)
    pile = Pile("given.csv", "classes", weights="first", image_size=28, quantize=False)
    pile.answer({PATHS[0]: "b", PATHS[8]: "猫", PATHS[9]: None, PATHS[10]: "slip"})
    pile.rename("a", "A")
    pile.remove("slip")
    pile.split("b", {PATHS[1]: "b1", PATHS[3]: "b2"})
    pile.undo()
    pile.answer({PATHS[11]: "undone"})
    pile.undo()
    pile.answer(dict.fromkeys(pile.check(20), "A"))
    return pile


def with_tags():
    pile = Pile(PICTURES, "tags", tags=True, weights="first", image_size=28, quantize=False)
    pile.answer({path: ["red"] * (n % 2) + ["猫"] * (n < 3) for n, path in enumerate(PATHS[:8])})
    pile.answer({PATHS[8]: {"red": True}, PATHS[9]: {"猫": False, "red": None}})
    pile.rename("red", "blue")
    pile.answer({path: ["blue"] for path in pile.check(20)})
    return pile


def summary(pile, tags):
    table = Path(pile.folder.name, "labels.csv")
    source = load(str(table), tags=tags).source
    return {
        "answers": {
            Path(row["path"]).name: row["label"]
            for row in pile.labels()
            if row["source"] == "person"
        },
        "classes": pile.classes(),
        "at_least": pile.accuracy().at_least,
        "digest": source.digest,
        "rows": len(read_rows(table)),
    }


if __name__ == "__main__":
    with small_dinov2():
        found = {"classes": summary(with_classes(), False), "tags": summary(with_tags(), True)}
    for path in Path().glob("*/answers.jsonl"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))
        path.with_name(".lock").unlink(missing_ok=True)
    Path("piles.json").write_text(json.dumps(found, ensure_ascii=False, indent=1) + "\n")
