"""A plain PyTorch step of WRN-28-2, fed by Pillow in worker processes, to compare speed with.

It has each method's passes, batch sizes, optimizer and weight average. FixMatch gets RandAugment,
which needs no probe. Prints seconds a step as JSON.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, RandomSampler

from benchmarks.pillow_views import Snapshot, Viewed, strong, weak

_BATCH = 64
# The unlabelled batch's size and views.
_UNLABELED: dict[str, tuple[int, list[Snapshot]]] = {
    "pseudo_label": (_BATCH, [weak]),
    "mean_teacher": (_BATCH, [weak, weak]),
    "fixmatch": (7 * _BATCH, [weak, strong]),
}


class Block(nn.Module):
    """A pre-activation residual block."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = _activation(inputs)
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            _activation(outputs),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
        self.shortcut = nn.Identity() if inputs == outputs else projection

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.branch(self.activate(x))


def wide_resnet() -> nn.Module:
    """WRN-28-2, for ten classes."""
    layers: list[nn.Module] = [nn.Conv2d(3, 16, 3, padding=1, bias=False)]
    for inputs, outputs, stride in (16, 32, 1), (32, 64, 2), (64, 128, 2):
        layers += [Block(inputs, outputs, stride), *(Block(outputs, outputs, 1) for _ in range(3))]
    head = _activation(128), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)
    return nn.Sequential(*layers, *head)


def seconds_a_step(method: str, channels_last: bool) -> float:
    """The median over a few rounds of steps, on a GPU in bfloat16 if there is one."""
    gpu = torch.cuda.is_available()
    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if channels_last else torch.contiguous_format
    device = "cuda" if gpu else "cpu"
    network = wide_resnet().to(device, memory_format=layout)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.999))
    optimizer = torch.optim.SGD(network.parameters(), 0.03, 0.9, weight_decay=5e-4, nesterov=True)
    batches = zip(_batches(_BATCH, [weak], gpu), _batches(*_UNLABELED[method], gpu), strict=False)
    steps = 30 if gpu else 1
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 10:
        started = time.perf_counter()
        for _ in range(steps):
            (x, labels), (u, _) = next(batches)
            views = [view.to(device, non_blocking=True, memory_format=layout) for view in x + u]
            with torch.autocast(device, torch.bfloat16, enabled=gpu):
                loss = _loss(method, network, average, views, labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            average.update_parameters(network)
        loss.item()  # Waits for the device.
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:]) / steps


def _loss(
    method: str,
    network: nn.Module,
    average: nn.Module,
    views: list[torch.Tensor],
    labels: torch.Tensor,
) -> torch.Tensor:
    if method == "fixmatch":
        labeled, guessed, trained = network(torch.cat(views)).split([len(view) for view in views])
    else:
        labeled, trained = network(views[0]), network(views[-1])
        with torch.no_grad():
            guessed = average(views[1]) if method == "mean_teacher" else trained
    guess = guessed.detach().softmax(1)
    if method == "mean_teacher":
        return F.cross_entropy(labeled, labels) + 50 * F.mse_loss(trained.softmax(1), guess)
    confidence, classes = guess.max(1)
    pseudo = F.cross_entropy(trained, classes, reduction="none") * (confidence > 0.95)
    return F.cross_entropy(labeled, labels) + pseudo.mean()


def _activation(channels: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channels, momentum=0.001), nn.LeakyReLU(0.1, inplace=True))


def _batches(size: int, views: list[Snapshot], gpu: bool) -> Iterator[Any]:
    images = Viewed(views)
    sampler, workers = RandomSampler(images, num_samples=10**8), len(os.sched_getaffinity(0)) // 2
    return iter(DataLoader(images, size, sampler=sampler, num_workers=workers, pin_memory=gpu))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=list(_UNLABELED))
    parser.add_argument("--channels_last", action="store_true")
    step, gpu = seconds_a_step(**vars(parser.parse_args())), torch.cuda.is_available()
    device = f"{torch.cuda.get_device_name() if gpu else 'cpu'}, PyTorch {torch.__version__}"
    print(json.dumps({"step": step, "device": device, "platform": "gpu" if gpu else "cpu"}))
