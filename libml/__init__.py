"""What a method is written and used with. The rest is internal, but for `losses` and `mixing`."""

from libml.augment.views import Views
from libml.backend.tensorflow import tf
from libml.cli.launcher import launch
from libml.config.fields import OnlyWith, Range
from libml.embeddings.pool import Pool
from libml.inference.predictor import Predictor
from libml.labelling.pile import Pile
from libml.model import Model
from libml.training.step.averages import Averaged
from libml.training.step.batches import Batch
from libml.training.step.queue import Queue
from libml.training.step.terms import Guesses, Loss, Monitor, Terms
from libml.utils.console import note
from libml.utils.errors import UserError

__all__ = [
    "Averaged",
    "Batch",
    "Guesses",
    "Loss",
    "Model",
    "Monitor",
    "OnlyWith",
    "Pile",
    "Pool",
    "Predictor",
    "Queue",
    "Range",
    "Terms",
    "UserError",
    "Views",
    "launch",
    "note",
    "tf",
]
