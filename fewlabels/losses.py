"""`libml.losses`, under the package's own name."""

from libml.losses import *  # noqa: F403
