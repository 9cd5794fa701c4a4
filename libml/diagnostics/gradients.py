"""Where the gradient of each term of a loss goes, at any stage of a run."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from libml.backend.tensorflow import tf
from libml.training.step.step import Recording, Step
from libml.training.step.terms import Loss

_NETWORK, _OWN = "the network", "method/"
_VIEWS = {0: "weak", 1: "strong"}
_MOST_DOUBLINGS, _LEAST_NORM = 9, 1e-5


@dataclass
class Paths:
    """What one term has been seen to train."""

    trained: dict[str, None] = field(default_factory=dict)  # The network, and self.NAME.
    through: dict[str, None] = field(default_factory=dict)  # The views whose outputs it moves.
    is_off: bool = False  # Its weight is the number 0, so its values were tried without that.

    def __str__(self) -> str:
        through = f" through {_listed(self.through)}" if self.through else ""
        text = _listed({name + through * (name == _NETWORK): None for name in self.trained})
        if self.is_off:
            return f"has a weight of 0, and would train {text or 'nothing'}"
        return f"trains {text or 'nothing'}"


class GradientSurvey:
    """Takes steps until every term and every variable of the method has had a gradient."""

    def __init__(self, step: Step, examples: Callable[[int], dict[str, tf.Tensor]], run: int):
        """`run` is the labelled images of a real run, by whose end any warm-up is over."""
        self.terms = collections.defaultdict[str, Paths](Paths)
        self._step, self._connected = step, set[str]()
        step(examples(0))  # An epoch, for the methods whose targets come from the last.
        for number, _ in enumerate(self._stages(run), 1):
            self._note(step.recorded(examples(number)))
            if not (self.idle_terms() or self.idle_variables()):
                break
            step(examples(number))

    def idle_terms(self) -> list[str]:
        """Those that never had a finite gradient other than zero."""
        return [name for name, paths in self.terms.items() if not (paths.trained or paths.is_off)]

    def idle_variables(self) -> list[str]:
        """The method's attributes with a trainable variable that no term reaches."""
        trained = {name for paths in self.terms.values() for name in paths.trained}
        own = {name: _owner(name) for name in self._step.trained if name.startswith(_OWN)}
        return sorted({v for k, v in own.items() if v not in trained or k not in self._connected})

    def _stages(self, run: int) -> Iterator[None]:
        """Early to late in the run, then ever surer, since a threshold lets nothing pass before."""
        step, batch = self._step, self._step.settings.length.batch
        early = [4**power * batch for power in range(1, int(math.log(run / batch + 1, 4)) + 1)]
        moments = [batch, *early, max(run - batch, batch)]
        for seen in moments:
            step.seen.assign(seen)
            yield
        for _ in range(_MOST_DOUBLINGS):
            for name in step.classifier.head:
                for weight in step.classifier.weights[name], step.classifier.ema[name]:
                    weight.assign(2 * weight)
            yield
        for seen in moments:
            step.seen.assign(seen)
            yield

    def _note(self, recording: Recording) -> None:
        x, u, terms, _, tape = recording
        names = {id(view): name for name, view in _named_views(x.views, u.views)}
        results, variables = self._step.passes.results, self._step.trained
        for name, term in terms.items():
            if not isinstance(term, Loss):
                continue
            paths = self.terms[name]
            paths.is_off = not tf.is_tensor(term.weight) and term.weight == 0
            with tape:
                total = (1.0 if paths.is_off else term.weight) * tf.reduce_mean(term.values)
            of_variables, of_outputs = tape.gradient(total, [variables, [r[1] for r in results]])
            by_owner = collections.defaultdict(list)
            for path, gradient in of_variables.items():
                by_owner[_owner(path)].append(gradient)
                self._connected |= set() if gradient is None else {path}
            paths.trained |= dict.fromkeys(k for k, found in by_owner.items() if _moves(found))
            for number, ((view, _), found) in enumerate(zip(results, of_outputs, strict=True), 1):
                if _moves(list(found)):
                    paths.through[names.get(id(view), f"its pass {number}")] = None


def _named_views(*batches: tuple[tf.Tensor, ...]) -> Iterator[tuple[str, tf.Tensor]]:
    for batch, views in zip("xu", batches, strict=True):
        for number, view in enumerate(views):
            yield f"{batch}.{_VIEWS.get(number, f'views[{number}]')}", view


def _owner(path: str) -> str:
    return f"self.{path.split('/')[1]}" if path.startswith(_OWN) else _NETWORK


def _moves(gradients: list[tf.Tensor | None]) -> bool:
    return _LEAST_NORM < float(tf.linalg.global_norm([tf.zeros([]), *gradients])) < math.inf


def _listed(names: dict[str, None]) -> str:
    *first, last = [*names] or [""]
    return f"{', '.join(first)} and {last}" if first else last
