"""`fewlabels check`: the contract that every method keeps, tried on a tiny network."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from libml.backend.tensorflow import tf
from libml.config.fields import BASE, as_flags
from libml.config.settings import Settings
from libml.diagnostics.gpu_kernels import host_ops, host_variables
from libml.diagnostics.gradients import GradientSurvey
from libml.model import Model
from libml.store.checkpoints import Checkpoint
from libml.training.evaluation import compiled_predict
from libml.training.method import configuration_of, schema_of
from libml.training.run import trainer_of
from libml.training.settings import RunSettings
from libml.training.step.blocks import CompiledBlock, examples_of
from libml.training.step.ramps import RampSettings
from libml.training.step.replica import Replica
from libml.training.step.settings import StepSettings
from libml.training.step.step import Step
from libml.utils.console import headed, muted
from libml.utils.errors import UserError

# These put every term to work from the start, as far as a method has them.
AT_WORK: dict[str, Any] = {"warmup_pos": 0, "threshold": 0, "confidence": 0, "we": 0.1}
SMALL_STEPS: dict[str, Any] = {"uratio": 1, "hidden": 16, "adepth": 1}
# A run of 16 such steps.
_TINY = SMALL_STEPS | {"filters": 4, "repeat": 1, "scales": 1, "dropout": 0.1}
_TINY |= {"batch": 128, "train_kimg": 2, "report_kimg": 1, "save_kimg": 1}
_USUAL_POOL = 50_000  # For a method whose length is in epochs.
# The host may pick a step's pixels, since they come from there, and keep assertions' messages.
_ON_THE_HOST = {"GatherV2(int32, int32, uint8)", "Const(string)"}


class ContractBroken(UserError):
    """The method does not keep its contract."""

    def __init__(self, problem: str, findings: Sequence[str] = ()) -> None:
        super().__init__(problem)
        self.findings = findings


class Contract:
    """Each of the `CHECKS` raises `ContractBroken` if it fails, and may return lines to print."""

    def __init__(self, method: type[Model], folder: Path, given: Mapping[str, Any] = {}) -> None:
        """The data and the runs go into the folder. `given` settings win over the tiny ones."""
        generator, data = np.random.default_rng(0), folder / "stripes.npz"
        images, labels = generator.integers(0, 100, (120, 8, 8, 3), np.uint8), np.arange(120) % 3
        images[labels == 0, ::2] += 150
        images[labels == 1, :, ::2] += 150
        parts = {"x_test": images[90:], "y_test": labels[90:]}
        np.savez(data, allow_pickle=False, x_train=images[:90], y_train=labels[:90], **parts)
        self._method, self._schema = method, schema_of(method)
        place = {"dataset": f"{data}.1@12-6", "train_dir": folder, "cache_dir": folder / "cache"}
        self._given, self._sized = given, self._offered(_TINY | place) | dict(given)
        self._settings = self._offered(AT_WORK | {"rho_start": 1}) | self._sized

    def describe(self) -> str:
        """What the checks are tried on, and with which settings."""
        places = "dataset", "train_dir", "cache_dir"
        sized = {k: v for k, v in self._sized.items() if k not in places or k in self._given}
        forced = {name: value for name, value in self._settings.items() if name not in self._sized}
        data = "your data" if "dataset" in self._given else "120 made-up images of 8x8 in 3 classes"
        text = f"on {data}, with {' '.join(as_flags(sized))}."
        if forced:
            text += f" All checks but that of the gradients also had {' '.join(as_flags(forced))}."
        return text

    def presets_are_valid(self) -> None:
        """Every preset sets only settings that exist, to values that they take."""
        for preset in self._schema.presets():
            self._schema.resolve({"preset": preset})

    def resumes(self) -> None:
        """It trains and reports, and a resumed run ends with the same bits."""
        whole, resumed = self._model(), self._model()
        whole.train()
        expected = Checkpoint.find(str(whole.folder))
        expected.path.unlink()
        resumed.train()
        found = Checkpoint.find(str(resumed.folder))
        other = [k for k, v in expected.arrays.items() if not np.array_equal(found.arrays[k], v)]
        if other or found.reports != expected.reports:
            raise ContractBroken(
                f"A resumed run ends with another {[*other, 'report'][0]}. Keep all state in "
                "variables that are attributes, and take all random numbers from self.draws."
            )

    def every_term_has_a_gradient(self) -> list[str]:
        """Every term of the loss trains something, and every trainable variable is trained."""
        model, whole = self._method(**self._sized), trainer_of(self._method(**self._given))
        run = whole.settings.step.length.length(_USUAL_POOL) or model.batch
        survey = GradientSurvey(*_started(model), run)
        found = [f"{name} {paths}." for name, paths in survey.terms.items()]
        if model.views.unlabeled and len(survey.terms) < 2:
            raise ContractBroken("The method asks for unlabelled views, and has only one term.")
        if idle := survey.idle_terms():
            raise ContractBroken(
                f"No finite gradient comes from {', '.join(idle)}, neither early nor late in a run "
                f"of {run / 1024:,.0f} kimg, nor once the network is sure. Look for a mask that is "
                "always empty, a stop_gradient, or a setting that makes its weight 0.",
                found,
            )
        if idle := survey.idle_variables():
            raise ContractBroken(
                f"No term's gradient reaches {', '.join(idle)}, so it never learns. A comparison "
                "such as >= has no gradient. If it need not learn, give it trainable=False.",
                found,
            )
        return found

    def reads_every_setting(self) -> None:
        """It reads each of its settings, or marks it with OnlyWith."""
        model, read = self._model(), set[str]()
        take, configuration = configuration_of, configuration_of(model)

        def noting(instance: object, name: str) -> Any:
            read.add(name)
            return object.__getattribute__(instance, name)

        with (
            mock.patch.object(self._method, "__getattribute__", noting),
            mock.patch.object(Settings, "__getattribute__", noting),
            # Recording the settings reads them all, which is no use of them.
            mock.patch(
                "libml.training.trainer.configuration_of",
                lambda m: configuration if m is model else take(m),
            ),
        ):
            step, raw = _started(model)
            step(raw(0))
        base = RunSettings.fields().keys() - StepSettings.fields().keys()
        by_the_loop = {"epochs", "stop_kimg", "report_kimg", "save_kimg", "save_minutes"}
        by_the_data = {"abc_confidence"}  # Only uneven labels bring it in.
        offered = {flag for flag in self._schema.fields if not configuration.unmet(flag)}
        unread = (
            {flag.removeprefix(BASE) for flag in offered} - read - base - by_the_loop - by_the_data
        )
        if "warmup_pos" in offered and "ramp" not in read:
            unread |= offered & RampSettings.fields().keys()
        if unread:
            raise ContractBroken(f"These have no effect; list them in `omitted`: {sorted(unread)}.")
        if "ramp" in read and "warmup_pos" in self._method.omitted:
            raise ContractBroken("The loss calls self.ramp(), but the method omits warmup_pos.")

    def suits_a_gpu(self) -> None:
        """A GPU has kernels for all its variables and ops, with and without XLA."""
        own = self._settings.get("arch", self._method.arch).count(":")
        trainer = trainer_of(self._model(precision="auto" if own else "bfloat16"))
        step = trainer.build(data := trainer.load())
        step.replica = Replica(xla=True)  # As one of several GPUs, where XLA compiles only pieces.
        block = CompiledBlock(step, trainer.feed(data).block(0, 1), xla=False)
        steps = block.function.get_concrete_function()
        evaluation = compiled_predict(step.classifier, (4, *data.shape), xla=True)
        lacking = {f"variables of {dtype}" for dtype in host_variables(steps)}
        lacking |= host_ops(steps, xla=True) | host_ops(steps, xla=False) - _ON_THE_HOST
        lacking |= host_ops(evaluation.get_concrete_function(), xla=True)
        if lacking:
            raise ContractBroken(f"A GPU has no kernel for {', '.join(sorted(lacking))}.")

    def _model(self, **defaults: Any) -> Model:
        return self._method(**self._offered(defaults) | self._settings)

    def _offered(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those that the method has and that it accepts."""
        offered = {}
        for name, value in settings.items():
            with contextlib.suppress(KeyError, UserError):
                flag = self._schema.base_flag(name)
                offered[flag] = self._schema.fields[flag].check(value)
        return offered


CHECKS: Sequence[Callable[[Contract], list[str] | None]] = (
    Contract.presets_are_valid,
    Contract.resumes,
    Contract.every_term_has_a_gradient,
    Contract.reads_every_setting,
    Contract.suits_a_gpu,
)


def check(method: type[Model], given: Mapping[str, Any]) -> None:
    """Print the outcome of each check. Raises UserError if any fails."""
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        contract = Contract(method, Path(folder), given)
        headed("Tried", contract.describe())
        for one in CHECKS:
            try:
                with muted():
                    findings: Sequence[str] = one(contract) or ()
            except ContractBroken as error:
                failed, findings = failed + 1, error.findings
                headed("FAILED", f"{one.__doc__} {error}")
            else:
                headed("Passed", str(one.__doc__))
            for finding in findings:
                headed("", f"- {finding}")
    if failed:
        raise UserError(f"{method.__name__} fails {failed} of {len(CHECKS)} checks.")


def _started(model: Model) -> tuple[Step, Callable[[int], dict[str, tf.Tensor]]]:
    """The step at the start of its run, and the examples of a step by its number."""
    trainer = trainer_of(model)
    step = trainer.build(data := trainer.load())
    trainer.initialize(step, data)
    feed = trainer.feed(data)
    return step, lambda number: examples_of(feed.block(number, 1))
