"""Named sets of defaults. A method adjusts one for itself in its own `presets`.

Every ramp is a share of the run, so it shrinks with `--train_kimg` or `--epochs`.
"""

from typing import Annotated, Any

from libml.config.fields import UNHASHED
from libml.config.settings import Settings

# What Laine and Aila (2017) and Tarvainen and Valpola (2017) have in common.
_CONVLARGE: dict[str, Any] = {
    "arch": "convlarge",
    "imbalance": "no",
    "fit": "crop",
    "filters": 128,
    "dropout": 0.5,
    "input_noise": 0.15,
    "shift": 2 / 32,
    "batch": 100,
    "uratio": 1,
    "optimizer": "adam",
    "lr": 0.003,
    "lr_schedule": "constant",
    "wd": 0.0,
    "warmup_shape": "gaussian",
}

PRESETS: dict[str, dict[str, Any]] = {
    # 1024 steps of a one-block-per-stage ResNet, with one optimizer for all methods. The averages
    # of the weights are capped by the step. 16 channels fill a CPU's vector registers.
    "quick": {
        "filters": 16,
        "repeat": 1,
        "hidden": 512,
        "batch": 16,
        "optimizer": "sgd",
        "lr": 0.03,
        "lr_schedule": "cosine",
        "wd": 0.002,
        "decoupled_wd": False,
        "adecay": 0.9,
        "train_kimg": 16,
        "report_kimg": 4,
        "save_kimg": 4,
    },
    # A longer quick.
    "fast": {"wd": 0.003, "train_kimg": 48, "report_kimg": 16, "save_kimg": 16},
    # The most accuracy per minute that we have found without pretrained weights.
    "scratch": {
        "arch": "lean",
        "filters": 32,
        "uratio": 3,
        "rotation": 3.0,
        "muon": True,
        "lr_schedule": "linear",
        "lr_end": 0.0,
        "train_kimg": 32,
        "report_kimg": 32,
        "save_kimg": 32,
    },
    # From ImageNet weights, in minutes on a CPU.
    "finetune": {
        "arch": "resnet18",
        "image_size": 96,
        "optimizer": "adam",
        "lr": 0.0005,
        "lr_rampup": 0.1,
        "wd": 0.0,
        "train_kimg": 6,
        "report_kimg": 3,
        "save_kimg": 3,
        "keep_ckpt": 2,
    },
    # On DINOv2's cached features, in seconds. A method that needs no steps sets train_kimg to 0.
    "frozen": {
        "arch": "dinov2_small",
        "frozen": True,
        "dropout": 0.2,
        "batch": 32,
        "optimizer": "adam",
        "lr": 0.0001,
        "lr_rampup": 0.1,
        "wd": 0.0,
        "keep_ckpt": 2,
    },
    # From label_spreading's solution, with DINOv2 learning too. A step sees a fixed number of
    # patches, so it costs the same at every image size.
    "adapt": {
        "arch": "dinov2_small",
        "lora": 8,
        "patches": 32,
        "guide": "label_spreading",
        "balance_classes": True,
        "shift": 0.0,
        "zoom": 0.1,
        "optimizer": "adam",
        "lr": 0.001,
        "lr_rampup": 0.1,
        "wd": 0.0,
        "train_kimg": 4,
        "keep_ckpt": 2,
    },
    # A small network, for `fewlabels distill`.
    "small": {
        "arch": "mobilenetv4_small",
        "zoom": 0.1,
        "batch": 8,
        "uratio": 7,
        "imbalance": "no",
        "balance_classes": True,
        "optimizer": "adam",
        "lr": 0.0003,
        "lr_rampup": 0.1,
        "lr_schedule": "linear",
        "lr_end": 0.0,
        "wd": 0.0,
        "keep_ckpt": 2,
    },
    "lee2013": {
        "arch": "mlp",
        "imbalance": "no",
        "fit": "crop",
        "dropout": 0.5,
        "input_dropout": 0.2,
        "flip": False,
        "shift": 0.0,
        "batch": 32,
        "uratio": 8,
        "train_kimg": 0,
        "epochs": 1000,
        "warmup_start": 100 / 1000,
        "warmup_pos": 600 / 1000,
        "optimizer": "sgd",
        "lr": 0.3,  # The paper's 1.5 needs --norescale_dropout, and then does no better.
        "lr_schedule": "exponential",
        "lr_end": 0.04052,  # 0.3 * 0.998^1000.
        "momentum": 0.99,
        "momentum_rampup": 500 / 1000,
        "dampening": True,
        "nesterov": False,
        "wd": 0.0,
        "ema": 0.0,
    },
    # The paper's CIFAR-10 setting.
    "laine2017": _CONVLARGE
    | {
        "zca": True,
        "train_kimg": 0,
        "epochs": 300,
        "warmup_start": 1 / 300,
        "warmup_pos": 80 / 300,
        "lr_rampup": 80 / 300,
        "lr_rampdown": 50 / 300,
        "ema": 0.0,
    },
    # The paper's SVHN setting: 180,000 steps.
    "tarvainen2017": _CONVLARGE
    | {
        "standardize": True,
        "train_kimg": 17579,
        "warmup_pos": 40 / 180,
        "lr_rampup": 40 / 180,
        "lr_rampdown": 25 / 180,
        "early_beta2": 0.99,
        "early_ema": 0.99,
    },
}

# A preset that builds on another gets all its values first, with each method's own entry for it.
BUILDS_ON = dict.fromkeys(("fast", "finetune", "frozen", "adapt", "small"), "quick") | {
    "scratch": "fast"
}


class PresetSettings(Settings):
    """General"""

    preset: Annotated[str, "A named set of defaults.", UNHASHED] = ""
