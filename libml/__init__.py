"""What a method is written and used with. The rest is internal, but for `losses` and `mixing`."""

from libml.backend import tf
from libml.batches import Batch, Views
from libml.console import note
from libml.errors import UserError
from libml.launcher import launch
from libml.model import Model
from libml.predictor import Predictor
from libml.settings import OnlyWith, Range
from libml.terms import Guesses, Loss, Monitor, Terms

__all__ = [
    "Batch",
    "Guesses",
    "Loss",
    "Model",
    "Monitor",
    "OnlyWith",
    "Predictor",
    "Range",
    "Terms",
    "UserError",
    "Views",
    "launch",
    "note",
    "tf",
]
