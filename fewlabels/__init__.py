"""Semi-supervised image classification: all that `libml` offers, and the methods."""

from algorithms.adamatch import AdaMatch
from algorithms.autoencoder import Autoencoder
from algorithms.comatch import CoMatch
from algorithms.crmatch import CRMatch
from algorithms.dash import Dash
from algorithms.defixmatch import DeFixMatch
from algorithms.distill import Distill
from algorithms.entropy_minimization import EntropyMinimization
from algorithms.fixmatch import FixMatch
from algorithms.flexmatch import FlexMatch
from algorithms.freematch import FreeMatch
from algorithms.ict import ICT
from algorithms.label_spreading import LabelSpreading
from algorithms.mean_teacher import MeanTeacher
from algorithms.mixmatch import MixMatch
from algorithms.mixup import Mixup
from algorithms.pi_model import PiModel
from algorithms.pseudo_label import PseudoLabel
from algorithms.refixmatch import ReFixMatch
from algorithms.regmixmatch import RegMixMatch
from algorithms.remixmatch import ReMixMatch
from algorithms.sequencematch import SequenceMatch
from algorithms.simmatch import SimMatch
from algorithms.softmatch import SoftMatch
from algorithms.supervised import Supervised
from algorithms.temporal_ensembling import TemporalEnsembling
from algorithms.uda import UDA
from algorithms.vat import VAT
from fewlabels import losses, mixing
from libml import (
    Averaged,
    Batch,
    Guesses,
    Loss,
    Model,
    Monitor,
    OnlyWith,
    Pile,
    Pool,
    Predictor,
    Queue,
    Range,
    Terms,
    UserError,
    Views,
    launch,
    note,
    tf,
)

__all__ = [
    "ICT",
    "UDA",
    "VAT",
    "AdaMatch",
    "Autoencoder",
    "Averaged",
    "Batch",
    "CRMatch",
    "CoMatch",
    "Dash",
    "DeFixMatch",
    "Distill",
    "EntropyMinimization",
    "FixMatch",
    "FlexMatch",
    "FreeMatch",
    "Guesses",
    "LabelSpreading",
    "Loss",
    "MeanTeacher",
    "MixMatch",
    "Mixup",
    "Model",
    "Monitor",
    "OnlyWith",
    "PiModel",
    "Pile",
    "Pool",
    "Predictor",
    "PseudoLabel",
    "Queue",
    "Range",
    "ReFixMatch",
    "ReMixMatch",
    "RegMixMatch",
    "SequenceMatch",
    "SimMatch",
    "SoftMatch",
    "Supervised",
    "TemporalEnsembling",
    "Terms",
    "UserError",
    "Views",
    "launch",
    "losses",
    "mixing",
    "note",
    "tf",
]
