"""A pile while the app has it: its first pass, in stages, and a model that keeps learning."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from libml.data.importers.folder import FolderImporter
from libml.data.importers.listed import ListedImporter
from libml.data.importers.tfds import BUILT_IN, TfdsImporter
from libml.data.loading import find_importer
from libml.data.settings import DataSettings
from libml.labelling.app.progress import LabellingProgress, Summary
from libml.labelling.imports.table_log import LABELS
from libml.labelling.opening import pile_importer, read_pile
from libml.labelling.project import ProjectDirectory
from libml.labelling.session import LabellingSession
from libml.utils.console import muted, warn, watched
from libml.utils.errors import UserError
from libml.utils.files import digest

_FIRST_STAGE, _GROWTH = 200, 4
_PATIENCE = 0.05  # Seconds that a request waits for a job.
_IDLE_SECONDS = 0.5  # The tables are written once nothing has changed for this long.


class Controller:
    """One thread opens it, one lets it learn, and the server's threads use it."""

    def __init__(self, project: ProjectDirectory) -> None:
        importer = find_importer(DataSettings.of(project.flags))[1]
        if (
            isinstance(importer, TfdsImporter) and importer.name not in BUILT_IN
        ):  # A slip, most likely.
            raise UserError(f"There is no folder or table {project.flags['dataset']}.")
        self.project, self.total, self.whole = project, 0, False
        self.step: tuple[str, int, int] | None = None  # What a long task is doing, and how far.
        self.question = list[str]()  # Subfolders that may be classes.
        self.summary: Summary | None = None  # Of the latest fit, which may lack the last answers.
        self._session: LabellingSession | None = None
        self._reply, self._changed = Future[bool](), threading.Event()
        self._jobs, self._closed = dict[str, tuple[object, Future[Any]]](), False
        self._lock = threading.Lock()

    def session(self) -> LabellingSession:
        """That on the images which are ready."""
        if not self._session:
            raise UserError("No image is ready yet.")
        return self._session

    def open(self) -> None:
        """The first time, random parts of the pile come before the whole, ever larger ones."""
        flags = self.project.flags
        name, importer = pile_importer(flags, pool_needed=True, lenient=True)
        if isinstance(importer, FolderImporter) and importer.entries and importer.maybe_classes:
            self.question = importer.maybe_classes
            flags["subfolders"] = "classes" if self._reply.result() else "unlabeled"
            self.question = []
            name, importer = pile_importer(flags, pool_needed=True, lenient=True)
        with self.stepping():
            is_new = not (self.project.stored() or (self.project.folder / LABELS).exists())
            for part in (
                self._parts(importer) if is_new and isinstance(importer, ListedImporter) else ()
            ):
                with muted():
                    session = self.project.begin(read_pile(name, part, flags), part)
                    session.images.space.prepare()
                    self._take(session)
            self._take(self.project.session(read_pile(name, importer, flags), importer))
        self.whole = True

    def _parts(self, importer: ListedImporter) -> Iterator[ListedImporter]:
        """The first has all the given labels, so that those are taken in as one step."""
        mixed = sorted(
            importer.entries, key=lambda one: (not (one.label or one.mark), digest(one.path))
        )
        size = _FIRST_STAGE + sum(bool(one.label or one.mark) for one in mixed)
        self.total = len(mixed)
        while 2 * size <= len(mixed):
            yield importer.only(mixed[:size])
            size *= _GROWTH

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Keep `step` up to date with what this thread does."""
        try:
            with watched(lambda *step: setattr(self, "step", step)):
                yield
        finally:
            self.step = None

    def reply(self, are_classes: bool) -> None:
        """To the `question`."""
        with self._lock:
            if self.question and not self._reply.done():
                self._reply.set_result(are_classes)

    def changed(self) -> None:
        """Have the model fitted again."""
        self._changed.set()

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """Follow the record, whoever adds to it. The tables are up to date at the end."""
        (thread := threading.Thread(target=self._learn, daemon=True)).start()
        try:
            yield
        finally:
            self._closed = True
            self._changed.set()
            thread.join()
            if self.whole:
                self.session().write_tables(needed=True)

    def job(
        self, name: str, version: object = None, compute: Callable[[], Any] | None = None
    ) -> Future[Any] | None:
        """The latest job of that name. `compute` starts one, unless it is of that version."""
        with self._lock:
            old, job = self._jobs.get(name, (None, None))
            if compute and (not job or (job.done() and (old != version or job.exception()))):
                self._jobs[name] = version, (job := Future())
                threading.Thread(target=_fulfil, args=(job, compute), daemon=True).start()
            return job

    def result(self, name: str, version: object, compute: Callable[[], Any]) -> Any:
        """That of such a job, or None if it is not ready. Its failure is raised once."""
        with self._lock:
            old, job = self._jobs.get(name, (None, None))
            if job and job.done() and job.exception() and self._jobs.pop(name) and old == version:
                return job.result()
        job = self.job(name, version, compute)
        assert job
        ready = wait([job], _PATIENCE).done and not job.exception()
        with self._lock:
            return job.result() if ready and self._jobs.get(name) == (version, job) else None

    def _take(self, session: LabellingSession) -> None:
        self.summary, self._session = LabellingProgress().summary(session), session

    def _learn(self) -> None:
        progress, written, since, problem = LabellingProgress(), None, time.monotonic(), ""
        while not self._closed:
            self._changed.wait(_IDLE_SECONDS)
            self._changed.clear()
            if not (session := self._session) or not self.summary or self._closed:
                continue
            try:
                if self.summary.snapshot.state is not (state := session.state()):
                    summary, since = progress.summary(session), time.monotonic()
                    self.summary = summary if session is self._session else self.summary
                elif (
                    self.whole
                    and written is not state
                    and time.monotonic() - since >= _IDLE_SECONDS
                ):
                    session.write_tables()
                    written = state
            except UserError as error:  # The page is told too, at its next request.
                if problem != (problem := str(error)):
                    warn(problem)


def _fulfil(job: Future[Any], compute: Callable[[], Any]) -> None:
    try:
        job.set_result(compute())
    except Exception as error:
        job.set_exception(error)
