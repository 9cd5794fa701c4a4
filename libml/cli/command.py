"""What every command is made from: its description, which gives its parser and its help."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from libml.cli.help import HELP, HELP_FULL, entry, page
from libml.config.flags import parse
from libml.config.settings import Settings
from libml.training.settings import RunSettings
from libml.utils.errors import UsageError, UserError
from libml.utils.outputs import Output


class Command(Settings):
    """A subclass declares its own flags as settings, and takes the other arguments in `run`.

    Its docstring is its help, of which the first line is also its summary.
    """

    shared: ClassVar[tuple[str, ...]] = ()  # The flags that it takes as training does.
    passes_flags: ClassVar[bool] = False  # Whether `run` gets any other flags as arguments.
    run: Callable[..., None]
    flags: dict[str, Any]  # The shared ones that were given.

    @classmethod
    def execute(cls, arguments: list[str]) -> None:
        """Parse the arguments, and run the command or print its help."""
        if {*HELP, HELP_FULL} & set(arguments):
            print(cls.help())
            return
        fields = {name: RunSettings.fields()[name] for name in cls.shared} | cls.fields()
        given, others = parse({k: f.kind for k, f in fields.items()}, arguments, cls.passes_flags)
        command = cls(**{name: given.pop(name) for name in cls.fields() if name in given})
        vars(command)["flags"] = {name: fields[name].check(value) for name, value in given.items()}
        try:
            inspect.signature(command.run).bind(*others)
        except TypeError as error:
            problem = str(error).replace("positional ", "").replace("'", "")
            raise UsageError(f"{problem}. The command is: {cls.usage()}") from error
        for name in (name for name in cls.fields() if not hasattr(command, name)):
            raise UsageError(f"--{name} is needed. {fields[name].help}")
        command.run(*others)

    @classmethod
    def name(cls) -> str:
        """What one types for it."""
        return cls.__name__.removesuffix("Command").lower()

    @classmethod
    def usage(cls) -> str:
        """The command's name and its arguments."""
        words = ["fewlabels", cls.name()]
        for one in list(inspect.signature(cls.run).parameters.values())[1:]:
            word = f"{one.name.upper()}..." if one.kind is one.VAR_POSITIONAL else one.name.upper()
            is_needed = one.default is one.empty and one.kind is not one.VAR_POSITIONAL
            words.append(word if is_needed else f"[{word}]")
        return " ".join(words)

    @classmethod
    def help(cls) -> str:
        """Its usage, its docstring and its flags."""
        own, shared = dict[str, str](), dict[str, str]()
        for name, field in cls.fields().items():
            own |= entry(field, getattr(cls, name, None))
        for field in (RunSettings.fields()[name] for name in cls.shared):
            shared |= entry(field, getattr(field.owner, field.name) if field.kind is bool else "")
        introduction = f"{cls.usage()}\n\n{inspect.getdoc(cls)}"
        return page(introduction, {"Flags": own, "As in training": shared})

    def output_file(self, flag: str, *suffixes: str) -> Output:
        """The file that a flag names, which must have one of the suffixes if any is given."""
        path = Path(getattr(self, flag)).expanduser()
        if suffixes and path.suffix.lower() not in suffixes:
            raise UserError(f"--{flag} must end in {suffixes[0]}, and {path} does not.")
        return Output(path, self.name(), getattr(self, "overwrite", False))
