"""Which results were made by other code than today's. No code of a run is imported for that."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from libml.config.imports import origin
from libml.store.migrations import EARLIER_CLASSIFIER
from libml.store.released import ROOT, is_released
from libml.store.source_copy import SOURCE, copies_in
from libml.store.sources import CODE, EDITS, differing_sources, edits_among
from libml.store.syntax import syntax_hash
from libml.sweeps.results import Result, by_key

OLDER, EDITED = "older code", "source edited since"


def marked(results: Sequence[Result], plans: Sequence[Result]) -> list[Result]:
    """A sweep file's `plans` tell exactly. Other runs go by the files that they have copies of."""
    planned = by_key(plans)

    @functools.cache
    def todays_edits(modules: tuple[str, ...]) -> object:
        files = {name: ROOT.joinpath(*name.split(".")).with_suffix(".py") for name in modules}
        return edits_among(files).get(EDITS)

    def note(result: Result) -> str:
        if not result.run:
            return ""
        if own := [plan for plan in planned[result.key] if plan.has_settings_of(result)]:
            found = [set(differing_sources(plan.sources, result.sources)) for plan in own]
            return OLDER if all(kinds & {*CODE, EARLIER_CLASSIFIER} for kinds in found) else ""
        copies = copies_in(result.run.folder)
        edits = todays_edits(tuple(filter(is_released, copies)))
        if EARLIER_CLASSIFIER in result.sources or result.sources.get(EDITS) != edits:
            return OLDER
        home = result.run.folder / SOURCE
        users = (copy for name, copy in copies.items() if not is_released(name))
        return EDITED if any(_is_edited(copy, copy.relative_to(home)) for copy in users) else ""

    return [dataclasses.replace(result, outdated=note(result)) for result in results]


def _is_edited(copy: Path, place: Path) -> bool:
    """Whether the module that would be imported in its place, if there is one, differs from it."""
    files = (Path(top).parent / place for top in origin(place.parts[0].removesuffix(".py")))
    file = next(filter(Path.is_file, files), copy)
    return syntax_hash(file.read_bytes()) != syntax_hash(copy.read_bytes())
