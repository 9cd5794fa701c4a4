"""What a tab can change."""

import collections
import shlex
import threading
from typing import Any

from libml.app.session import Session
from libml.core.console import headed
from libml.core.errors import UserError
from libml.data.class_names import class_name
from libml.data.source import NO_CLASS
from libml.finishing import RUNS, beside_images, can_train, copied, trained
from libml.labelling.events import Event
from libml.labelling.written import COUNTS, LABELS

_COPIES, _REMEMBERED, _MOST_SHOWN = "classes", 1000, 200


class Actions:
    """A tab repeats a request that got no reply, so each has an id, and is carried out once."""

    def __init__(self, session: Session) -> None:
        self._session, self._lock = session, threading.Lock()
        self._replies = collections.OrderedDict[str, dict[str, Any]]()

    def __call__(self, given: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            if given["id"] not in self._replies:
                self._replies[given["id"]] = self._do(given)
                if len(self._replies) > _REMEMBERED:
                    self._replies.popitem(last=False)
                self._session.changed()
            return self._replies[given["id"]]

    def _do(self, given: dict[str, Any]) -> dict[str, Any]:
        if given["do"] == "subfolders":
            self._session.reply(bool(given["classes"]))
            return {}
        work = self._session.work()
        state = work.state()  # Another tab may have renamed a class since this one last heard.
        version = int(given.get("version", state.version))
        answers = {
            work.images.numbers[own]: state.renamed(work.label_of(label), version)
            for own, label in given.get("answers", {}).items()
        }
        match given["do"]:
            case "answer":
                work.answer(answers, blind=bool(given.get("blind")))
            case "split":
                work.split(class_name(given["old"]), answers)
            case "rename":
                work.rename(
                    class_name(given["old"]), class_name(given["new"]), bool(given["merge"])
                )
            case "remove":
                work.remove(class_name(given["old"]))
            case "copies":
                work.drop_copies(bool(given["drop"]))
            case "undo" | "redo":
                event = work.undo() if given["do"] == "undo" else work.redo()
                return {"changed": _described(event)} if event else {}
            case "finish" if self._session.whole:
                wanted = bool(given["copies"]), work.state().version
                self._session.job("finish", (given["id"], wanted), lambda: self._finish(*wanted))
            case other:
                raise UserError(f"Cannot {other} now.")
        return {}

    def _finish(self, with_copies: bool, version: int) -> dict[str, Any]:
        place, work = self._session.place, self._session.work()
        work.write_tables(needed=True)
        made = {"All labels": place.folder / LABELS, "Counts": place.folder / COUNTS}
        command = ""
        if with_copies:
            made["Class folders"] = beside_images(place, _COPIES)
            copied(place, work, made["Class folders"])
        if can_train(work.state()):
            trained(place, work)
            made["Model"] = place.folder / RUNS
            command = (
                f"fewlabels predict {shlex.quote(str(made['Model']))} NEW_IMAGES --output=new.csv"
            )
        headed("Finished", "; ".join(f"{what.lower()} in {path}" for what, path in made.items()))
        return {
            "version": version,
            "made": [[k, str(v)] for k, v in made.items()],
            "command": command,
        }


def _described(event: Event) -> dict[str, Any]:
    images = [own for own, *_ in event.get("images", ())]
    text = {
        "answer": f"the answer for {len(images):,} image{'s' * (len(images) != 1)}",
        "import": f"importing {len(images):,} answer{'s' * (len(images) != 1)}",
        "copies": f"{'dropping' if event.get('drop') else 'keeping'} the exact copies",
        "rename": f"making “{event.get('old')}” “{event.get('new', NO_CLASS)}”",
        "split": f"splitting “{event.get('old')}”",
        "remove": f"removing “{event.get('old')}”",
    }
    return {"text": text[event["do"]], "images": images[:_MOST_SHOWN]}
