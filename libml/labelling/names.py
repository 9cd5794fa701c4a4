"""What a class may be called."""

import numbers

from libml.core.errors import UserError
from libml.data.source import NO_CLASS, means_no_class
from libml.data.walk import composed

LONGEST = 200


def class_name(given: object) -> str:
    """The name as it is stored. None stands for no class, and a whole number for its digits."""
    if given is None:
        return NO_CLASS
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral):
        raise UserError(f"A class has a name or a whole number, or is None, and not {given!r}.")
    name = composed(str(given)).strip()
    if not name:
        raise UserError("A class needs a name. For an image of no class, answer None.")
    if len(name) > LONGEST:
        raise UserError(f"A class's name has at most {LONGEST} characters: {name[:30]!r}...")
    if any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in name):
        raise UserError(f"The name {name!r} has a line break or another character that is no text.")
    return NO_CLASS if means_no_class(name, NO_CLASS) else name
