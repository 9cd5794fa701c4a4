"""Who may use the app, what it serves, and how its command starts and stops."""

import contextlib
import http.client
import io
import json
import re
import signal
import socket
import stat
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from driving import app, recorded
from helpers import read_rows
from PIL import Image
from processes import FEWLABELS, ended, started, wait_until

from fewlabels import Pile
from libml.cli import main

JSON = {"Content-Type": "application/json"}


def request(address, path, body=None, headers=JSON):
    parts = urlsplit(address)
    with contextlib.closing(http.client.HTTPConnection(parts.hostname, parts.port)) as connection:
        whole = path if path.startswith("/") else parts.path + path
        text = None if body is None else json.dumps(body)
        connection.request("GET" if body is None else "POST", whole, text, headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def call(address, route, **body):
    return json.loads(request(address, route, body)[1])


def first_image(address):
    return call(address, "page", kind="round")["groups"][0]["cards"][0]["id"]


def test_nothing_is_read_or_changed_without_the_secret_or_from_another_site(pile):
    with app() as address:
        image, secret = first_image(address), urlsplit(address).path
        change = {"id": "1", "do": "answer", "answers": {image: "a"}}
        for start in "/", secret[:-2] + "/", "/%C3%A9/":
            for path, body in (
                ("", None),
                ("app.js", None),
                (f"small/{image}", None),
                ("act", change),
            ):
                status, text, _ = request(address, start + path, body)
                assert status == 403 and secret[1:-1].encode() not in text
        for headers in (
            JSON | {"Origin": "http://127.0.0.1:1"},
            JSON | {"Host": "rebound.invalid"},
            JSON | {"Origin": "null", "Sec-Fetch-Site": "same-site"},
        ):
            assert request(address, "act", change, headers)[0] == 403
        assert request(address, "act", change, {"Content-Type": "text/plain"})[0] == 415
        assert request(address, "act", change | {"answers": {"0" * 16: "a"}})[0] == 409
        assert not recorded()
        tunnel = JSON | {"Host": "localhost:9", "Origin": "http://localhost:9"}
        for _ in "sent", "sent again":
            assert request(address, "act", change, tunnel)[0] == 200
        assert len(recorded()) == 1
        headers = request(address, "")[2]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert headers["Referrer-Policy"] == "no-referrer" and "Set-Cookie" not in headers
        listening = Path("/proc/net/tcp").read_text()
        assert set(re.findall(rf"(\w+):{urlsplit(address).port:04X} 0+:0+ 0A", listening)) == {
            "0100007F"
        }
    with pytest.raises(ConnectionRefusedError):
        request(address, "")


def test_only_the_piles_images_are_served_and_never_as_their_bytes(pile):
    Path("private.txt").write_text("private")
    Image.new("RGB", (1500, 900), "red").save("pile/wide.png")
    with app() as address:
        for path in "../private.txt", "small/..%2Fprivate.txt", "large/000.png", "server.py":
            assert request(address, path)[0] == 404
        cards = call(address, "page", kind="browse", name="no class", order="surest")["groups"][0][
            "cards"
        ]
        (wide,) = (card["id"] for card in cards if card["name"] == "wide.png")

        def size(kind):
            return Image.open(io.BytesIO(request(address, f"{kind}/{wide}")[1])).size

        assert (size("small"), size("large")) == ((288, 173), (1500, 900))
        Path("pile/wide.png").write_text("private")
        assert size("large") == (14, 14)


def test_the_command_hides_its_secret_survives_a_kill_and_ends_with_its_tables(pile):
    flags = "--weights=first", "--noquantize", "--folder=labels", "--port=0"
    Pile("pile", "labels", weights="first", quantize=False)  # Its features need no network now.
    Path("browser").write_text('#!/bin/sh\necho "$1" > opened\n')
    Path("browser").chmod(0o700)
    for number, ending in enumerate((signal.SIGKILL, signal.SIGINT), 1):
        with started(FEWLABELS, "label", "pile", *flags, BROWSER="./browser") as process:
            address = process.stdout.readline().split()[1]
            next(line for line in process.stdout if "Ctrl-C" in line)
            wait_until(lambda: Path("opened").exists() and Path("opened").read_text(), process)
            leading = Path(urlsplit(Path("opened").read_text().strip()).path)
            assert address in leading.read_text() and stat.S_IMODE(leading.stat().st_mode) == 0o600
            Path("opened").unlink()
            reply = call(address, "act", id="1", do="answer", answers={first_image(address): "a"})
            process.send_signal(ending)
            assert reply["answered"] == number
            status, output = ended(process)
    assert status == 0 and "Traceback" not in output, output
    assert not list(Path("labels").glob("open*"))
    assert [row["source"] for row in read_rows("labels/labels.csv")].count("person") == 2


@pytest.mark.parametrize(
    ("images", "cause"), [("nowhere", "nowhere"), ("empty", "no images"), ("pile", "--port")]
)
def test_a_start_that_cannot_work_says_why(pile, capsys, images, cause):
    Path("empty").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="1"):
        main(["label", images, "--noopen", f"--port={taken.getsockname()[1] * (images == 'pile')}"])
    assert cause in capsys.readouterr().err and not list(Path().glob("*_labels"))
