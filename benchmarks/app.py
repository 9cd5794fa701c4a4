"""The keys and clicks that `fewlabels label` takes, with true labels standing in for a user.

python -m benchmarks.app

It needs Chromium, and the sets of `benchmarks.piles` under $ML_DATA. It writes results/labelling/.
`benchmarks.large_pool IMAGES pile app` times the app.
"""

from pathlib import Path

from benchmarks.answering import Figures, record
from benchmarks.browser import User, chromium, served, wait_for_all
from benchmarks.folders import SIZE, folder

_GOAL, _MOST_ACTIONS = 97, 400


def actions(name: str) -> Figures:
    """Until the pile is 97% right, and until the app says that more answers would hardly help."""
    found = dict[str, float]()
    with folder(name, 1) as one, chromium() as page:
        flags = f"--folder={one.place / 'labels'}", f"--image_size={SIZE}"
        with served(one.place / "photos", *flags) as address:
            wait_for_all(page, address)
            user, pile = User(page, {Path(p).name: c for p, c in one.truth.items()}), one.open()
            while len(found) < 4 and user.actions < _MOST_ACTIONS:
                user.look()
                user.correct()
                user.go_on()
                if (right := one.right(pile)) >= _GOAL and "actions" not in found:
                    answers = sum(row["source"] == "person" for row in pile.labels())
                    found |= {"actions": user.actions, "answers": answers}
                if "hardly" in page.inner_text("#advice") and "advised" not in found:
                    found |= {"advised": user.actions, "right then": right}
    return found


if __name__ == "__main__":
    record(actions, ["merced", "tiles"])
