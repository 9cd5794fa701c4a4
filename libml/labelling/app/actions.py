"""What a tab can change."""

import collections
import shlex
import threading
from typing import Any

from libml.data.class_names import class_name
from libml.data.source import NO_CLASS
from libml.inference.distill import teacher_of
from libml.labelling.app.controller import Controller
from libml.labelling.finishing import RUNS, beside_images, can_train, copied, trained
from libml.labelling.imports.table_log import COUNTS, LABELS
from libml.labelling.record.events import Event
from libml.store.estimates import Estimate
from libml.utils.console import headed
from libml.utils.errors import UserError

_COPIES, _REMEMBERED, _MOST_SHOWN = "classes", 1000, 200


class Actions:
    """A tab repeats a request that got no reply, so each has an id, and is carried out once."""

    def __init__(self, controller: Controller) -> None:
        self._session, self._lock = controller, threading.Lock()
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
        session = self._session.session()
        state = session.state()  # Another tab may have renamed a class since this one last heard.
        version = int(given.get("version", state.version))
        answers = {
            session.images.numbers[own]: state.renamed(session.label_of(label), version)
            for own, label in given.get("answers", {}).items()
        }
        match given["do"]:
            case "answer":
                session.answer(answers, blind=bool(given.get("blind")))
            case "split":
                session.split(class_name(given["old"]), answers)
            case "rename":
                session.rename(
                    class_name(given["old"]), class_name(given["new"]), bool(given["merge"])
                )
            case "remove":
                session.remove(class_name(given["old"]))
            case "copies":
                session.drop_copies(bool(given["drop"]))
            case "undo" | "redo":
                event = session.undo() if given["do"] == "undo" else session.redo()
                return {"changed": _described(event)} if event else {}
            case "finish" if self._session.whole:
                wanted = bool(given["copies"]), bool(given.get("small")), session.state().version
                self._session.job("finish", (given["id"], wanted), lambda: self._finish(*wanted))
            case other:
                raise UserError(f"Cannot {other} now.")
        return {}

    def _finish(self, with_copies: bool, small: bool, version: int) -> dict[str, Any]:
        project, session = self._session.project, self._session.session()
        session.write_tables(needed=True)
        made = {"All labels": project.folder / LABELS, "Counts": project.folder / COUNTS}
        command = estimate = ""
        if with_copies:
            made["Class folders"] = beside_images(project, _COPIES)
            copied(project, session, made["Class folders"])
        if can_train(session.state()):
            if found := Estimate.read(teacher_of(trained(project, session, small))):
                estimate = str(found) + " That is for the teacher of the small model." * small
            made["Model"] = project.folder / RUNS
            command = (
                f"fewlabels predict {shlex.quote(str(made['Model']))} NEW_IMAGES --output=new.csv"
            )
        headed("Finished", "; ".join(f"{what.lower()} in {path}" for what, path in made.items()))
        return {
            "version": version,
            "made": [[k, str(v)] for k, v in made.items()],
            "command": command,
            "estimate": estimate,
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
