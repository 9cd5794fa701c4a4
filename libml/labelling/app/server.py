"""The app's routes, and who may use them.

It listens on loopback, and every address begins with a secret. A cookie would not do, since
browsers send one to every port of a host, and so to other users' servers.
"""

import contextlib
import errno
import json
import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flask
from waitress import wasyncore
from waitress.server import create_server

from libml.labelling.app.actions import Actions
from libml.labelling.app.controller import Controller
from libml.labelling.app.pages import page
from libml.labelling.app.pictures import picture
from libml.labelling.app.status import status
from libml.labelling.offline.page import STATIC
from libml.utils.errors import UserError, explained

_HOST, _USUAL_PORT = "127.0.0.1", 8741
_NAMES = _HOST, "localhost", "[::1]"  # A tunnel may have another port, and any of these.
_MOST_BYTES = 1 << 20
_FILES = {
    path.name: path
    for home in (STATIC, Path(__file__).with_name("static"))
    for path in home.iterdir()
}
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextlib.contextmanager
def serving(controller: Controller, port: int | None) -> Iterator[tuple[str, int]]:
    """The app's address and its port, while other threads serve it."""
    secret, listener = secrets.token_urlsafe(18), _listening(port)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A page asks for many pictures.
    limits: dict[str, Any] = {"threads": 8, "max_request_body_size": _MOST_BYTES}
    channels = dict[int, Any]()
    server: Any = create_server(
        application(controller, secret), channels, sockets=[listener], **limits
    )
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    port = listener.getsockname()[1]
    try:
        yield f"http://{_HOST}:{port}/{secret}/", port
    finally:
        server.task_dispatcher.shutdown()  # It lets the requests that have begun end.
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()


def _listening(port: int | None) -> socket.socket:
    with explained(f"Cannot listen on port {port or _USUAL_PORT} (see --port)", OverflowError):
        try:
            return socket.create_server((_HOST, _USUAL_PORT if port is None else port))
        except OSError as error:
            if port is not None or error.errno != errno.EADDRINUSE:
                raise
            return socket.create_server((_HOST, 0))


def application(controller: Controller, secret: str) -> flask.Flask:
    """All of it lies under /SECRET/."""
    app, request, actions = (
        flask.Flask(__name__, static_folder=None),
        flask.request,
        Actions(controller),
    )

    @app.before_request
    def guard() -> tuple[str, int] | None:
        given, host = request.path.split("/")[1], request.host
        name = host.rpartition(":")[0] if host.rpartition(":")[2].isdecimal() else host
        # With no referrer, a browser names the origin of our own requests as null.
        ours = request.headers.get("Origin") in (None, "null", f"http://{host}")
        if request.method == "POST":
            ours = ours and request.headers.get("Sec-Fetch-Site") in (None, "same-origin")
        if secrets.compare_digest(given.encode(), secret.encode()) and name in _NAMES and ours:
            return None
        return (
            "Open the whole address that `fewlabels label` printed. It is new at each start.",
            403,
        )

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(UserError)
    def refuse(error: UserError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 409

    @app.get(f"/{secret}/", defaults={"name": "app.html"})
    @app.get(f"/{secret}/<name>")
    def file(name: str) -> flask.Response:
        path = _FILES.get(name) or flask.abort(404)
        return flask.Response(path.read_bytes(), mimetype=_KINDS[path.suffix])

    @app.get(f"/{secret}/pile.js")
    def kind_of_pile() -> flask.Response:
        script = f"export const TAGS = {json.dumps(controller.project.tags)};"
        return flask.Response(script, mimetype=_KINDS[".js"])

    @app.get(f"/{secret}/<any(small, large):size>/<image>")
    def shown(size: str, image: str) -> flask.Response:
        images = controller.session().images
        number = images.numbers[image] if image in images.numbers else flask.abort(404)
        data = picture(images, number, size == "large")
        return flask.Response(
            data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"}
        )

    @app.post(f"/{secret}/<any(status, page, act):route>")
    def call(route: str) -> dict[str, Any]:
        given = request.get_json()
        with explained(
            "The request makes no sense", KeyError, TypeError, ValueError, AttributeError
        ):
            if route == "page":
                return page(controller, given)
            return (actions(given) if route == "act" else {}) | status(
                controller, given.get("shown", [])
            )

    return app
