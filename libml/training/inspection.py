"""`Model.inspect_step`: the values of one step, computed on a copy of the run."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from libml.backend.tensorflow import tf
from libml.store.checkpoints import Checkpoint, saved_in
from libml.training.identity import experiment_of, find_folder, sources_of
from libml.training.method import schema_of
from libml.training.run import trainer_of
from libml.training.scratch import scratch_copy
from libml.training.step.batches import Batch
from libml.training.step.blocks import examples_of
from libml.training.step.terms import Terms
from libml.utils.console import muted

if TYPE_CHECKING:
    from libml.model import Model


@dataclasses.dataclass(frozen=True)
class StepValues:
    """One step, with a NumPy value in place of each tensor."""

    x: Batch
    u: Batch
    terms: Terms
    gradients: dict[str, np.ndarray]  # Of the whole loss, with the weight decay, by variable.


def inspect_step(model: Model) -> StepValues:
    """The step after the newest checkpoint of the model's run, or its first if it has none."""
    with muted(), scratch_copy(model) as twin:
        asked = trainer_of(model)
        experiment = experiment_of(asked, images := asked.images(), sources_of(asked))
        folder = find_folder(asked.settings.folder.parent(), experiment, asked.configuration)
        setattr(twin, schema_of(type(twin)).base_flag("eager"), True)
        trainer = trainer_of(twin, images)
        step = trainer.build(data := trainer.load())
        if saved_in(folder / "tf"):
            Checkpoint.find(str(folder)).restore(step.variables())
        else:
            trainer.initialize(step, data)
        number = int(step.seen) // step.settings.length.batch
        x, u, terms, scalars, tape = step.recorded(examples_of(trainer.feed(data).block(number, 1)))
    gradients = step.loss_scale.gradients(tape, scalars["losses/total"], step.trained)
    terms = {name: _in_numpy(term) for name, term in terms.items()}
    return StepValues(_in_numpy(x), _in_numpy(u), terms, tf.nest.map_structure(_array, gradients))


def _in_numpy(record: Any) -> Any:
    return type(record)(**tf.nest.map_structure(_array, vars(record)))


def _array(value: Any) -> Any:
    """The gradient of a gather is sparse, and has to be converted first."""
    return None if value is None else tf.convert_to_tensor(value).numpy()
