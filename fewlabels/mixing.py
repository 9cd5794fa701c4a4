"""`libml.mixing`, under the package's own name."""

from libml.mixing import *  # noqa: F403
