"""The commands. Shells leave the ~ of --output=~/file as it is, so every path is expanded."""

from pathlib import Path
from typing import Annotated

from libml.cli.cache import REMADE, cache
from libml.cli.command import Command
from libml.cli.help import HELP, HELP_FULL, page
from libml.cli.launcher import launch
from libml.config.fields import suggestion
from libml.config.flags import parse_flags
from libml.config.methods import method_names
from libml.diagnostics.doctor import doctor
from libml.inference import distill
from libml.inference.evaluate import compare, evaluate
from libml.inference.export import ExportOptions, export
from libml.inference.predict import PredictOptions, predict
from libml.labelling.findings import inspect
from libml.labelling.offline.suggest import suggest
from libml.labelling.opening import GROUPING, PILE_SETTINGS, PLACES, READING, SETTINGS
from libml.store.best import best_of
from libml.store.provenance import commit, installed_version
from libml.store.records import one_run
from libml.sweeps.sweep import SweepOptions, sweep
from libml.sweeps.table import TableOptions, table
from libml.training import resume
from libml.training.method import load_method
from libml.utils.errors import UsageError, as_command

_OWN_NETWORK = "The run's own network, as module:function, if you trust it and it is not yours."


class _Writing(Command):
    overwrite: Annotated[bool, "Replace any file that is in the way."] = False


class _OnRun(Command):
    best: Annotated[bool, "Take the checkpoint that was best on the validation images."] = False
    arch: Annotated[str, _OWN_NETWORK] = ""

    def checkpoint(self, run: str) -> Path:
        """The run's folder, or the checkpoint that is meant."""
        found = one_run(Path(run).expanduser())
        return best_of(found) if self.best else found


class TrainCommand(Command):
    """Train a method, or go on with its run.

    METHOD is module:Class, or one of those below. `fewlabels train METHOD --help` lists its flags.
    Example: fewlabels train fixmatch --dataset=digits.1@40-0 --preset=quick
    """

    passes_flags = True

    @classmethod
    def execute(cls, arguments: list[str]) -> None:
        if arguments and not arguments[0].startswith("-"):
            cls().run(*arguments)  # Its help is the method's.
        else:
            super().execute([one for one in arguments if one in (*HELP, HELP_FULL)])

    @classmethod
    def help(cls) -> str:
        return page(super().help(), {"Methods": {"": ", ".join(method_names())}})

    def run(self, method: str, *flags: str) -> None:
        launch(load_method(method), flags)


class ResumeCommand(Command):
    """Go on with a run, from its folder and its data.

    --stop_kimg pauses it there, or moves an end that it was given. The data's flags are for data
    that has moved.
    """

    method: Annotated[str, "The run's own method, as module:Class, if you trust its code."] = ""
    shared = resume.FLAGS

    def run(self, run: str) -> None:
        resume.resume(Path(run).expanduser(), self.method, self.flags)


class SweepCommand(Command, SweepOptions):
    """Train the runs of a sweep file, and print their table.

    FILE is TOML, with [flags] and a [grid]. Other FLAGS go to every run, in place of the file's.
    """

    passes_flags = True

    def run(self, file: str, *flags: str) -> None:
        sweep(Path(file).expanduser(), flags, self)


class TableCommand(Command, TableOptions):
    """Show the mean and spread of runs' accuracy, beside the published figures.

    A FOLDER has runs at any depth. It may be a sweep file, whose missing runs are then listed too.
    """

    def run(self, folder: str, *more: str) -> None:
        table([Path(one).expanduser() for one in (folder, *more)], self)


class LabelCommand(Command):
    """Label images in your browser, with a model that learns as you go.

    IMAGES is a folder at any depth, or whatever --dataset takes in training.
    """

    folder: Annotated[str, "Where the answers and results go. Default: IMAGES_labels."] = ""
    port: Annotated[int | None, "Default: 8741, or any that is free."] = None
    open: Annotated[bool, "Open a browser. Otherwise the address is only printed."] = True
    shared = PILE_SETTINGS

    def run(self, images: str) -> None:
        from libml.labelling.app import label  # Its server takes a while to import.

        label(images, self.folder, self.port, self.open, self.flags)


class SuggestCommand(_Writing):
    """Pick the images that are most worth labelling.

    DATA is whatever --dataset takes in training, and needs no labels.
    """

    count: Annotated[int, "How many to label next."]
    output: Annotated[str, "A .csv file, which is the next DATA."]
    page: Annotated[str, "An .html file to label them in."] = ""
    folder: Annotated[str, "The pile that keeps the answers. Default: DATA_labels."] = ""
    random: Annotated[bool, "Draw a sample for checking, which is never trained on."] = False
    shared = (*SETTINGS, "seed")

    def run(self, data: str) -> None:
        html = self.output_file("page", ".html", ".htm") if self.page else None
        flags, output = self.flags | {"dataset": data}, self.output_file("output", ".csv")
        suggest(flags, self.folder, self.count, self.random, output, html)


class InspectCommand(_Writing):
    """Find wrong labels, duplicates and junk.

    DATA is whatever --dataset takes in training, and needs no labels.
    """

    output: Annotated[str, "The table of findings."] = "findings.csv"
    shared = SETTINGS

    def run(self, data: str) -> None:
        inspect(self.flags | {"dataset": data}, self.output_file("output"))


class EvaluateCommand(_OnRun, _Writing):
    """Measure a run's accuracy on labels that it has not seen.

    RUN is a run's folder, one of its checkpoints, or a --train_dir for its latest run. LABELLED is
    whatever --dataset takes in training. By default, the run's own held-out images are scored.
    """

    recall: Annotated[
        str, "CLASS:95 finds the threshold that catches 95% of that class, and what it costs."
    ] = ""
    against: Annotated[str, "Another run, to compare with on the same images."] = ""
    output: Annotated[str, "With --against, a .csv file for the images whose labels differ."] = ""
    shared = (*READING, *GROUPING, *PLACES)

    def run(self, run: str, labelled: str = "") -> None:
        flags = self.flags | ({"arch": self.arch} if self.arch else {})
        if self.recall and (self.against or not labelled):
            raise UsageError("--recall takes one run, and LABELLED images to find a threshold by.")
        if self.against:
            output = self.output_file("output", ".csv") if self.output else None
            compare((self.checkpoint(run), self.checkpoint(self.against)), flags, labelled, output)
        elif self.output:
            raise UsageError("--output goes with --against.")
        else:
            evaluate(self.checkpoint(run), flags, labelled, self.recall)


class DistillCommand(Command):
    """Train a small, fast network on a run's labels and its guesses.

    RUN is a run's folder, or a --train_dir for its latest run. The result is an ordinary run beside
    it. By default the network is mobilenetv4_small, and the length takes minutes on a CPU.
    """

    shared = distill.FLAGS

    def run(self, run: str) -> None:
        distill.distill(distill.teacher_of(one_run(Path(run).expanduser())), self.flags)


class PredictCommand(_OnRun, _Writing, PredictOptions):
    """Label pictures with a run, as CSV.

    RUN is a run's folder, one of its checkpoints, or a --train_dir for its latest run. IMAGES are
    files, folders or tables.
    """

    output: Annotated[str, "A file, in place of standard output."] = ""
    shared = READING

    def run(self, run: str, images: str, *more: str) -> None:
        self.check()
        output, flags = self.output_file("output") if self.output else None, {"arch": self.arch}
        predict(self.checkpoint(run), [images, *more], output, self, self.flags | flags)


class ExportCommand(_OnRun, _Writing, ExportOptions):
    """Write a run as a model that loads without fewlabels.

    RUN is a run's folder, one of its checkpoints, or a --train_dir for its latest run.
    """

    output: Annotated[str, "A new folder, or a file."]

    def run(self, run: str) -> None:
        output = Path(self.output).expanduser()
        export(self.checkpoint(run), output, self, self.overwrite, self.arch)


class ReportCommand(_Writing):
    """Write one HTML page on some runs, beside their labels-only baselines.

    A FOLDER has runs at any depth.
    """

    output: Annotated[str, "The page."] = "report.html"
    dataset: Annotated[str, "As in training, if the data has moved."] = ""
    arch: Annotated[str, _OWN_NETWORK] = ""

    def run(self, folder: str, *more: str) -> None:
        from libml.report import report  # Its libraries take seconds to import.

        folders = [Path(one).expanduser() for one in (folder, *more)]
        report(folders, self.output_file("output", ".html", ".htm"), self.dataset, self.arch)


class CacheCommand(Command):
    """Show the size of the cache, or clear it.

    The KINDS are images, features and arrays.
    """

    clear: Annotated[bool, f"Delete those kinds; by default {' and '.join(REMADE)}."] = False
    shared = ("cache_dir",)

    def run(self, *kinds: str) -> None:
        if kinds and not self.clear:
            raise UsageError(f"To delete the {kinds[0]}, add --clear.")
        cache(self.flags.get("cache_dir", ""), list(kinds or REMADE) if self.clear else [])


class CheckCommand(Command):
    """Test a method of your own, on a tiny network.

    METHOD is module:Class, or a name as in train. Its FLAGS take the place of the check's own.
    """

    passes_flags = True

    def run(self, method: str, *flags: str) -> None:
        from libml.diagnostics.contract import check  # It takes in unittest.

        check(kind := load_method(method), parse_flags(kind.fields(), flags))


class DoctorCommand(Command):
    """Check that this machine trains correctly, and how fast."""

    shared = "xla", "precision"

    def run(self) -> None:
        doctor(self.flags.get("xla"), self.flags.get("precision", "auto"))


_COMMANDS = (
    *(TrainCommand, ResumeCommand, SweepCommand, TableCommand),
    *(LabelCommand, SuggestCommand, InspectCommand),
    *(EvaluateCommand, PredictCommand, DistillCommand, ExportCommand, ReportCommand),
    *(CheckCommand, DoctorCommand, CacheCommand),
)
COMMANDS: dict[str, type[Command]] = {kind.name(): kind for kind in _COMMANDS}


def run(arguments: list[str]) -> None:
    """Run the command that the first argument names."""
    with as_command():
        name = arguments[0] if arguments else ""
        if name in COMMANDS:
            COMMANDS[name].execute(arguments[1:])
        elif name == "--version":
            print(f"fewlabels {installed_version('fewlabels')} {commit()[:7]}".strip())
        elif name in (*HELP, HELP_FULL):
            lines = {k: str(kind.__doc__).split("\n")[0] for k, kind in COMMANDS.items()}
            about = (
                "Semi-supervised image classification. `fewlabels COMMAND --help` has the flags."
            )
            print(page(about, {"Commands": lines, "Flags": {"--version": "Print the version."}}))
        else:
            hint = suggestion(name, list(COMMANDS))
            raise UsageError(f"Give one of the commands {', '.join(COMMANDS)}.{hint}")
