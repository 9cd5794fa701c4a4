"""Prints the machine's float32 matrix product rates, in operations a second, as JSON."""

import json

import numpy as np

from benchmarks.one_run import fastest
from libml import tf

_SIDE = 4096

if __name__ == "__main__":
    array = np.random.default_rng(0).random((_SIDE, _SIDE), np.float32)
    tensor = tf.constant(array)
    products = {"NumPy": lambda: array @ array, "TensorFlow": lambda: (tensor @ tensor).numpy()}
    print(json.dumps({name: 2 * _SIDE**3 / fastest(work, 4) for name, work in products.items()}))
