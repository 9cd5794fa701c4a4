"""Turns a method's settings into absl flags, and runs it. Nothing else reads flags."""

import sys
import textwrap
from collections.abc import Sequence
from typing import Any

from absl import flags

from libml.checkpoints import Checkpoint
from libml.console import headed, note
from libml.errors import UserError, as_command
from libml.evaluation import describe
from libml.flagfiles import expand_flagfiles
from libml.formats import current_name, former_names
from libml.model import Model
from libml.settings import Field, as_flags

_DEFINE: dict[type, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}
# The original's command lines may carry these.
_NOT_NEEDED = {"shuffle": int, "para_parse": int, "para_augment": int, "log_device_placement": bool}
_OWN_FLAGS = {
    "--eval_ckpt=PATH": "Only evaluate this checkpoint, or the newest of this run folder. The "
    "settings default to that run's.",
    "--flagfile=PATH": "Read more flags from this file, one per line.",
}
# Where and how a run was made, which evaluating it elsewhere should not inherit.
_LOCAL = {"cache_dir", "xla", "sync_bn", "precision"}
_HELP = {"-h", "--help", "--helpshort", "--helpfull"}


def launch(method: type[Model], arguments: Sequence[str] | None = None) -> None:
    """Train or evaluate the method as the command line says."""
    with as_command():
        arguments = list(expand_flagfiles(sys.argv[1:] if arguments is None else arguments))
        given = parse_flags(method, [argument for argument in arguments if argument not in _HELP])
        if _HELP & set(arguments):
            print(_help(method, given.get("preset", "")))
        elif checkpoint := given.pop("eval_ckpt", ""):
            saved = Checkpoint.find(checkpoint).settings
            inherited = {
                name: saved[name] for name in (saved.keys() - _LOCAL) & method.fields().keys()
            }
            scores = method(**inherited | given).evaluate(checkpoint)
            headed("Raw", describe(scores, "raw"))
            headed("Balanced", describe(scores, "balanced"))
            headed("EMA", describe(scores))
        else:
            method(**given).train()


def parse_flags(method: type[Model], arguments: Sequence[str]) -> dict[str, Any]:
    """The values of the flags that are present."""
    values = flags.FlagValues()
    kinds = {name: field.kind for name, field in method.fields().items()}
    kinds |= {old: kinds[new] for old in former_names() if (new := current_name(old)) in kinds}
    for name, kind in (kinds | _NOT_NEEDED | {"eval_ckpt": str}).items():
        _DEFINE[kind](name, None, name, flag_values=values)
    try:
        stray = values(["train", *arguments])[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).removesuffix('.')}. --help lists the flags.") from error
    if stray:
        raise UserError(f"{stray[0]!r} is not a flag. Write --name=value, or --name and --noname.")
    given = {name: values[name].value for name in values if values[name].present}
    for name in sorted(given.keys() & _NOT_NEEDED.keys()):
        note(f"--{name} is not needed in fewlabels, and has no effect.")
        del given[name]
    return given


def _help(method: type[Model], preset: str) -> str:
    defaults = method.defaults(preset) | {"preset": preset}
    groups: dict[str, dict[str, str]] = {}
    for name, field in method.fields().items():
        heading = (field.owner.__doc__ or field.owner.__name__).strip().splitlines()[0]
        if issubclass(field.owner, Model) and field.owner is not Model:
            heading = "This method"
        groups.setdefault(heading, {})[_usage(field, defaults[name])] = _explanation(field)
    groups["General"] |= _OWN_FLAGS
    lines = [(sys.modules[method.__module__].__doc__ or method.__name__).strip()]
    lines += ["", "Flags are shown with their defaults. --name and --noname switch on and off."]
    for heading, entries in groups.items():
        lines += ["", f"{heading}:"]
        for usage, text in entries.items():
            lines += textwrap.wrap(
                text, 100, initial_indent=f"  {usage:<29} ", subsequent_indent=" " * 32
            )
    return "\n".join(lines)


def _usage(field: Field, default: Any) -> str:
    return f"--[no]{field.name}" if default is None else as_flags({field.name: default})[0]


def _explanation(field: Field) -> str:
    choices = f" One of {', '.join(field.choices)}." if field.choices else ""
    return field.help + choices
