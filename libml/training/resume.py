"""`fewlabels resume`: goes on with a run from what its folder holds."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from libml.augment.own import own_functions
from libml.config.fields import BASE
from libml.config.imports import is_import_path
from libml.networks.settings import NetworkSettings
from libml.networks.trust import agreed
from libml.networks.weights import found_again
from libml.store.manifest import PLACES, trained_data
from libml.store.migrations import UNKNOWN
from libml.store.records import StoredRun, is_run, runs_in
from libml.store.released import ROOT, edit_of, is_released
from libml.store.source_copy import SOURCE, Modules, copies_in, importing, is_trusted
from libml.store.sources import CODE, EDITS, differing_sources
from libml.training.identity import sources_of
from libml.training.method import load_method, schema_of
from libml.training.run import Control, train_run, trainer_of
from libml.utils.console import muted, note
from libml.utils.errors import UserError

# The settings that a resumed run may be given. Only the first can change its result.
FLAGS = (
    *("stop_kimg", "arch", *PLACES, "cache_dir", "weights"),
    *("xla", "eager", "precision", "save_minutes"),
)


def resume(folder: Path, method: str, flags: Mapping[str, Any]) -> None:
    """Naming the `method`, or `arch` among the flags, is the user's word that its code may run."""
    run = _stored(folder)
    copies = _needed_copies(run)
    if not (method or "arch" in flags):
        _refuse_strange_code(run, copies)
    if not (name := method or run.import_path or ("method" not in run.sources and run.method)):
        raise UserError(
            f"The run does not say where its method {run.method} can be imported from. Name it "
            "with --method=module:Class, or run the program that began it again."
        )
    data, places = trained_data(run, flags)
    stop, pause = _stop_and_pause(run, flags.get("stop_kimg"))
    given = {name: value for name, value in flags.items() if name not in (*PLACES, "stop_kimg")}
    given |= places | {"train_dir": str(folder.resolve().parent), "rerun": "", "stop_kimg": stop}
    if run.backbone:
        network = NetworkSettings.of(run.values | given)
        given["weights"] = found_again(network, run.backbone)
        given |= {"quantize": "rounding" in run.backbone} if network.frozen else {}
    with importing(folder, copies):
        schema = schema_of(kind := load_method(name))
        stored = run.settings | {BASE + name: value for name, value in given.items()}
        with muted():
            trainer = trainer_of(kind(**schema.recall(stored)), data)
        now = {k: source for k, source in sources_of(trainer).items() if k in CODE}
        then = {k: one for k, one in run.sources.items() if k in CODE}
        then |= {k: now[k] for k, one in then.items() if one.hash == UNKNOWN and k in now}
        if other := differing_sources(then, now):
            raise UserError(
                f"The code in {(then | now)[other[0]].name} is not what this run was trained with. "
                f"Put it back as it was{_where(run)}, or train a new run."
            )
        trainer.images()
        images = trainer.steps(data) * trainer.settings.step.length.batch
        changes = {"images": images, "settings": dict(trainer.configuration.values)}
        changes |= {"sources": run.sources | then, "import_path": name}
        if stop != run.values["stop_kimg"]:
            changes["flags"] = run.flags | {schema.base_flag("stop_kimg"): stop}
        record = folder, dataclasses.replace(run, **changes)  # type: ignore[arg-type]
        train_run(trainer, asked=True, stored=record, control=Control(pause))
    if stop and "stop_kimg" not in flags:
        note(f"It ends at --stop_kimg={stop}. With --stop_kimg=0 it goes to its schedules' end.")


def _stored(folder: Path) -> StoredRun:
    if not is_run(folder):
        runs = sorted(runs_in(folder), key=lambda run: run.finished)
        hint = f" Name one of the runs in it, such as {runs[0].folder}." if runs else ""
        raise UserError(f"{folder} is not the folder of a run.{hint}")
    return StoredRun.read(folder)


def _needed_copies(run: StoredRun) -> Modules:
    """The user's modules, and our methods' too unless both they and the copies are unedited."""
    copies = {k: file for k, file in copies_in(run.folder).items() if not k.startswith("libml")}
    installed = {
        k: ROOT.joinpath(*k.split(".")).with_suffix(".py") for k in copies if is_released(k)
    }
    if EDITS in run.sources or any(edit_of(name, file) for name, file in installed.items()):
        return copies
    return {name: file for name, file in copies.items() if name not in installed}


def _refuse_strange_code(run: StoredRun, copies: Modules) -> None:
    """A run may have been sent by someone else."""
    network = NetworkSettings.of(run.values)
    named = run.import_path, run.values["guide"], network.arch, *own_functions(run.values)
    paths = filter(is_import_path, named)
    elsewhere = [path for path in paths if path.partition(":")[0] not in copies]
    if network.arch in elsewhere:
        elsewhere.remove(agreed(network, "").arch)
    strange = [str(file) for name, file in copies.items() if not is_trusted(name, file, run.folder)]
    if strange := strange + elsewhere:
        raise UserError(
            f"This run has code that you have not trained with here: {', '.join(strange)}. Read "
            f"it, and if you trust it, pass --method={run.import_path or run.method} to run it."
        )


def _stop_and_pause(run: StoredRun, asked: int | None) -> tuple[int, int]:
    """The run's own --stop_kimg from now on, and where this start pauses; 0 stands for neither."""
    own = run.values["stop_kimg"]
    if asked is None or not own or 0 < asked <= own:
        return own, asked or 0
    if run.values["guide"] and run.finished:
        raise UserError(
            "A guided run cannot go on past its end, where its last layer was refitted."
        )
    return asked, 0


def _where(run: StoredRun) -> str:
    return f" (see {run.folder / SOURCE})" if (run.folder / SOURCE).exists() else ""
