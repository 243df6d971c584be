"""Serves the page on loopback. A URL names a number and never a file."""

import re
import socketserver
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from posegen import pages
from posegen.errors import InputError, PosegenError
from posegen.runtime.grouping import spread
from posegen.runtime.text import count_of
from posegen.validation.viewing.document import longest_side, render
from posegen.validation.viewing.inspector import Inspector
from posegen.validation.viewing.listing import Listing
from posegen.validation.viewing.records import frame_record
from posegen.validation.viewing.survey import Survey

_ADDRESS = "127.0.0.1"
_MAX_PIXELS = 25_000_000  # of a picture
_WARMING_FRAMES = 4
_NUMBERED = re.compile(r"/(frames|survey)/([0-9]{1,12})")
_JSON = "application/json"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Site:
    """The page, its frames and its survey."""

    def __init__(self, listing: Listing) -> None:
        self.survey = Survey(listing)
        self._listing = listing
        self._inspector = Inspector()
        self._lock = threading.Lock()
        parts = zip(listing.dataset.parts, listing.keys, strict=True)
        names = [listing.caption(part, key) for part, keys in parts for key in keys]
        # They load the kernels and the commoner models, which would otherwise delay the first requests.
        for number in spread(range(listing.total), _WARMING_FRAMES):
            self._frame(number)
        coverage = f"{count_of(listing.total, 'frame')}, read from the dataset as you open them."
        self._page = render(listing, {"names": names}, coverage, listing.warnings)

    def answer(self, path: str) -> tuple[str, bytes] | None:
        """The media type and the content, if the site has this path."""
        if path == "/":
            return "text/html; charset=utf-8", self._page
        if path == "/charts":
            return _JSON, pages.to_json(self.survey.charts()).encode()
        match = _NUMBERED.fullmatch(path)
        if match and match[1] == "survey":
            return _JSON, self.survey.since(int(match[2])).encode()
        if match and int(match[2]) < self._listing.total:
            return _JSON, self._frame(int(match[2])).encode()
        return None

    def _frame(self, number: int) -> str:
        listing = self._listing
        part_number, index = listing.place(number)
        part = listing.dataset.parts[part_number]
        key = listing.keys[part_number][index]
        with self._lock:
            inspection = self._inspector.inspect(part, key)
            record = frame_record(inspection, listing.caption(part, key), longest_side(inspection, _MAX_PIXELS))
        return pages.to_json(record)


class _Server(socketserver.ThreadingTCPServer):
    """Unlike `HTTPServer`, it does not look its own name up."""

    allow_reuse_address = True
    daemon_threads = True
    site: Site

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A browser hangs up when its page is closed.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    """Answers GET alone."""

    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        # Another site's name can be made to resolve to loopback, and its scripts could then read the answers.
        port = self.server.server_address[1]
        hosts = [f"{name}:{port}".removesuffix(":80") for name in (_ADDRESS, "localhost")]
        if self.headers.get_all("Host") not in [[host] for host in hosts]:
            self._send(HTTPStatus.FORBIDDEN, "text/plain", f"Open http://{hosts[0]}/ instead.".encode())
            return
        try:
            answer = self.server.site.answer(self.path.partition("?")[0])
        except (PosegenError, OSError) as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, "text/plain", str(error).encode(errors="replace"))
            return
        if answer is None:
            self._send(HTTPStatus.NOT_FOUND, "text/plain", b"There is no such page.")
        else:
            self._send(HTTPStatus.OK, *answer)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""

    def _send(self, status: HTTPStatus, media_type: str, content: bytes) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": media_type, "Content-Length": str(len(content)), **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


def serve_until_interrupted(listing: Listing, port: int, on_ready: Callable[[str], object]) -> None:
    """Serve until `KeyboardInterrupt`, which is passed on. `on_ready` is given the URL."""
    try:
        server = _Server((_ADDRESS, port), _Handler)
    except OSError as error:
        raise InputError(f"cannot serve on port {port}: {error.strerror}. Give another --port, or none.") from None
    with server:
        server.site = Site(listing)
        answering = threading.Thread(target=server.serve_forever, daemon=True)
        answering.start()
        try:
            on_ready(f"http://{_ADDRESS}:{server.server_address[1]}/")
            server.site.survey.run()
            answering.join()
        finally:
            server.shutdown()
