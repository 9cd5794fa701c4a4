"""The text of `--help`, which is made from the declarations of the settings."""

import inspect
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from libml.config.fields import Field
from libml.config.methods import method_name
from libml.config.settings import Settings
from libml.model import Model
from libml.training.method import schema_of

HELP, HELP_FULL = {"-h", "--help", "--helpshort"}, "--helpfull"
_MOST_FLAGS = 30
# The base model's flags that `--help` shows, as far as the method's own leave room.
_COMMON = (
    *("dataset", "preset", "train_dir", "train_kimg", "arch", "image_size", "augment", "batch"),
    *("uratio", "lr", "wd", "seed", "data_dir", "eager"),
)
_FURTHER = {
    "--dry_run": "Measure a few steps, and print the whole run's time and memory. No run is kept.",
    "--eval_ckpt=PATH": "Train nothing, and do as `fewlabels evaluate PATH` does.",
    "--flagfile=PATH": "Read more flags from this file, one per line.",
}
Entries = dict[str, str]  # From what one types to what it means.


def page(introduction: str, sections: Mapping[str, Entries]) -> str:
    """The introduction, and then each section that has entries under its heading."""
    lines = [introduction]
    for heading, entries in sections.items():
        lines += ["", f"{heading}:"] if entries else []
        for usage, text in entries.items():
            indents = {"initial_indent": f"  {usage:<29} ", "subsequent_indent": " " * 32}
            lines += textwrap.wrap(text, 100, break_on_hyphens=False, **indents)  # type: ignore[arg-type]
    return "\n".join(lines)


def entry(field: Field, default: Any, choices: tuple[str, ...] = ()) -> Entries:
    """A flag with its default, and its help."""
    name, text = field.name, field.help
    if choices := tuple(filter(None, choices or field.choices)):
        text += f" One of {', '.join(choices)}."
    if field.kind is not bool:
        return {f"--{name}={'' if default is None else default}": text}
    if default is False:
        return {f"--{name}": text}
    return {f"--{name}, --no{name}": f"{text} On by default." if default else text}


def method_help(method: type[Model], preset: str, full: bool) -> str:
    """The method's own flags and the common ones, or if it is `full` all, in groups."""
    defaults, fields = method.defaults(preset) | {"preset": preset}, method.fields()
    own = [name for name, field in fields.items() if not issubclass(field.owner, Settings)]
    headings = dict.fromkeys(own, "This method")
    if full:
        others = (name for name in fields if name not in own)
        headings |= {
            name: str(inspect.getdoc(fields[name].owner)).split("\n")[0] for name in others
        }
    else:
        common = [name for name in _COMMON if name in fields and name not in own]
        headings |= dict.fromkeys(common[: max(_MOST_FLAGS - len(own), 3)], "Common flags")
    sections: dict[str, Entries] = {}
    for name, heading in headings.items():
        presets = tuple(schema_of(method).presets()) if name == "preset" else ()
        sections.setdefault(heading, {}).update(entry(fields[name], defaults[name], presets))
    if full:
        sections["General"] |= _FURTHER
    name = method_name(method)
    name = (
        name
        if method.__module__ in ("__main__", f"algorithms.{name}")
        else f"{method.__module__}:{method.__name__}"
    )
    about = inspect.cleandoc(sys.modules[method.__module__].__doc__ or method.__name__)
    example = f"Example: fewlabels train {name} --dataset=digits.1@40-0 --preset=quick"
    more = "" if full else f" {HELP_FULL} lists them all."
    return page(f"{about}\n\n{example}\n\nFlags are shown with their defaults.{more}", sections)
