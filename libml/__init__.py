"""What a method is written and used with. The rest is internal, but for `losses` and `mixing`."""

from libml.augment.views import Views
from libml.core.backend import tf
from libml.core.console import note
from libml.core.errors import UserError
from libml.core.fields import OnlyWith, Range
from libml.features.pool import Pool
from libml.launcher import launch
from libml.model import Model
from libml.pile import Pile
from libml.step.averages import Averaged
from libml.step.batches import Batch
from libml.step.queue import Queue
from libml.step.terms import Guesses, Loss, Monitor, Terms
from libml.use.predictor import Predictor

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
