"""The processes that train one run together, and what they tell each other."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libml.backend.cluster import find_cluster
from libml.backend.tensorflow import tf
from libml.utils.console import headed
from libml.utils.errors import UserError, explained

_JOIN_SECONDS = 600


class Workers:
    """This process among the others. With no strategy it is alone, and needs no TensorFlow.

    Every worker must call `gather`, `from_chief` and `arrays_from_chief` at the same point.
    """

    def __init__(
        self, strategy: tf.distribute.Strategy | None = None, index: int = 0, count: int = 1
    ) -> None:
        self.strategy, self.index, self.count = strategy, index, count
        self.chief = index == 0  # The one that prints and writes.

    def gather(self, numbers: Sequence[int]) -> np.ndarray:
        """Each worker's whole numbers, as a row."""
        rows = np.zeros((self.count, len(numbers)), np.int64)
        rows[self.index] = numbers
        return rows if self.count == 1 else self._total(rows).numpy()

    def from_chief(self, value: Any) -> Any:
        """The value that the chief gave, which JSON must be able to hold."""
        return value if self.count == 1 else json.loads(self._broadcast(json.dumps(value).encode()))

    def arrays_from_chief(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The arrays that the chief gave."""
        if self.count == 1:
            return arrays
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        return dict(np.load(io.BytesIO(self._broadcast(file.getvalue()))))

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Explain the errors by which TensorFlow tells that another worker is gone."""
        try:
            yield
        except Exception as error:
            lost = re.search(r"Collective ops is aborted by: (.*)", str(error))
            if self.count == 1 or not (lost or isinstance(error, tf.errors.UnavailableError)):
                raise
            raise UserError(
                "Lost another worker, whose log may say why. The same command resumes the run."
                + (f" TensorFlow said: {lost[1]}" if lost else "")
            ) from error

    def _broadcast(self, data: bytes) -> bytes:
        size = int(self.gather([len(data)])[0, 0])
        padded = (data if self.chief else b"").ljust(size + 8 - size % 8, b"\0")
        return self._total(np.frombuffer(padded, np.int64)).numpy().tobytes()[:size]

    @functools.cached_property
    def _total(self) -> Any:
        strategy: Any = self.strategy
        local = len(strategy.extended.worker_devices)

        def total(own: tf.Tensor) -> tf.Tensor:
            parts = strategy.experimental_distribute_values_from_function(
                lambda replica: own * int(replica.replica_id_in_sync_group % local == 0)
            )
            return strategy.reduce("SUM", parts, axis=None)

        return tf.function(total, autograph=False)


@functools.cache
def join_workers() -> Workers:
    """Connect to the workers of TF_CONFIG or of `srun`, if any. No TensorFlow op may come first."""
    addresses, index = find_cluster()
    if len(addresses) < 2:
        return Workers()
    # Cluster nodes often have a web proxy set, which gRPC would send its traffic to.
    hosts = [address.rpartition(":")[0] for address in addresses]
    os.environ.update(no_grpc_proxy=",".join(hosts))
    gpus = len(tf.config.get_visible_devices("GPU"))
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": addresses}),
        task_type="worker",
        task_id=index,
        num_accelerators={"GPU": gpus},
    )
    # TensorFlow uses NCCL only when asked. NCCL refuses workers that share a card, as those on one
    # machine may.
    kinds = tf.distribute.experimental.CommunicationImplementation
    kind = kinds.NCCL if gpus and len(set(hosts)) == len(hosts) else kinds.AUTO
    options = tf.distribute.experimental.CommunicationOptions(implementation=kind)
    headed(
        "Joining",
        f"as {addresses[index]}, one of {len(addresses)} workers. If any is missing after "
        f"{_JOIN_SECONDS} seconds, this one exits.",
    )
    with _time_limit(), explained(f"Cannot join as {addresses[index]}", tf.errors.OpError):
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
    return Workers(strategy, index, len(addresses))


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    """Exit with status 1 after it. TensorFlow waits in a call that blocks all Python threads."""
    with Path(os.devnull).open("w") as unseen:
        faulthandler.dump_traceback_later(_JOIN_SECONDS, file=unseen, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
