"""`fewlabels label`: a local app in which a pile is labelled."""

import contextlib
import html
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info, threadpool_limits

from libml.labelling.app.controller import Controller
from libml.labelling.app.server import serving
from libml.labelling.project import ProjectDirectory
from libml.utils.console import headed, say
from libml.utils.errors import explained


def label(
    images: str, folder: str, port: int | None, opens: bool, flags: Mapping[str, Any]
) -> None:
    """Serve the app until the user interrupts it."""
    sys.setswitchinterval(0.001)  # A request must not wait long for the threads that compute.
    controller = Controller(ProjectDirectory(images, folder, flags))
    with (
        controller.learning(),
        serving(controller, port) as (address, port),
        _opened(address, controller.project.folder, opens),
    ):
        say(f"Open {address}")
        if {"SSH_CONNECTION", "SLURM_JOB_ID"} & os.environ.keys():
            tunnel = f"ssh -L {port}:127.0.0.1:{port} {socket.gethostname()}"
            say(f"From another machine, first run `{tunnel}` there.")
        controller.open()
        # From here on the model leaves a core to the page.
        threads = max([one["num_threads"] - 1 for one in threadpool_info()] + [1])
        with threadpool_limits(threads), contextlib.suppress(KeyboardInterrupt):
            say("Press Ctrl-C to stop. Every answer is saved as you give it.")
            threading.Event().wait()
        say("")
    headed("Saved", f"{controller.project.folder}. The same command goes on.")


@contextlib.contextmanager
def _opened(address: str, folder: Path, wanted: bool) -> Iterator[None]:
    """Any user can read a command's arguments, so the browser gets a private file that leads on."""
    desktop = (
        sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    )
    if not (wanted and desktop):
        yield
        return
    path = folder / "open.html"
    with explained(f"Cannot write {path}"):
        folder.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f'<meta http-equiv="refresh" content="0; url={html.escape(address)}">')
    threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
