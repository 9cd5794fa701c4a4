"""The parser of every command line. It has absl's syntax, and nothing else knows of absl."""

from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags

from libml.config.fields import Field
from libml.config.flagfiles import expand_flagfiles
from libml.utils.console import note
from libml.utils.errors import UsageError

_DEFINE: dict[type, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}
# The original's command lines may carry these.
_NOT_NEEDED = {"shuffle": int, "para_parse": int, "para_augment": int, "log_device_placement": bool}


def parse(
    kinds: Mapping[str, type], arguments: Sequence[str], known_only: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """The values of the flags that are present, and the other arguments.

    With `known_only`, flags of other names are among those, and otherwise they are refused.
    """
    values = flags.FlagValues()
    for name, kind in kinds.items():
        _DEFINE[kind](name, None, name, flag_values=values)
    try:
        others = values(["fewlabels", *expand_flagfiles(arguments)], known_only)[1:]
    except flags.Error as error:
        raise UsageError(f"{str(error).removesuffix('.')}. --help lists the flags.") from error
    return {name: values[name].value for name in values if values[name].present}, others


def parse_flags(
    fields: Mapping[str, Field], arguments: Sequence[str], **further: type
) -> dict[str, Any]:
    """The same for a method's settings and any further flags, which take no other arguments."""
    kinds = {name: field.kind for name, field in fields.items()}
    given, stray = parse(further | kinds | _NOT_NEEDED, arguments)
    if stray:
        raise UsageError(f"{stray[0]!r} is not a flag. Write --name=value, or --name and --noname.")
    for name in sorted(given.keys() & _NOT_NEEDED.keys()):
        note(f"--{name} is not needed in fewlabels, and has no effect.")
        del given[name]
    return given
