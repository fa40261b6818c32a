"""A plain-HTTP proxy before the API server, for the faults that the real one cannot be made to produce."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from controlplane import TOKEN, ControlPlane


class Proxy(ThreadingHTTPServer):
    """`rule(method, path)` may block, and may return (status, headers, body) to answer in the server's place."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, plane: ControlPlane) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.plane = plane
        self.rule = lambda method, path: None
        self.log: list[tuple[str, str, int]] = []
        self.content_types: dict[str, str] = {}  # Of the server's answers, by path.
        self.watches: list[socket.socket] = []
        self.kubeconfig = plane.dir / f"proxy-{self.server_port}.kubeconfig"
        self.kubeconfig.write_text(json.dumps({
            "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}]}))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address) -> None:
        """Clients that are killed are part of the tests."""

    def hold_bindings(self) -> tuple[list[str], threading.Event]:
        """Keeps Bindings from the server until the event is set. The list has the paths of those that have come."""
        held, release = [], threading.Event()
        self.rule = lambda method, path: path.endswith("/binding") and (held.append(path) or not release.wait())
        return held, release

    def cut_watches(self) -> None:
        while self.watches:
            try:
                self.watches.pop().shutdown(socket.SHUT_RDWR)
            except OSError:
                pass

    def statuses(self, method: str, suffix: str) -> list[int]:
        return [status for verb, path, status in list(self.log) if verb == method and path.endswith(suffix)]


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if answer := self.server.rule(self.command, self.path):
            return self.answer(*answer)
        if not hasattr(self, "upstream"):
            self.upstream = self.server.plane.connect(timeout=600)
        self.upstream.request(self.command, self.path, body or None, {
            "Authorization": f"Bearer {TOKEN}", "Content-Type": self.headers.get("Content-Type", "application/json"),
            "Accept": self.headers.get("Accept", "application/json")})
        reply = self.upstream.getresponse()
        self.server.content_types[self.path] = reply.getheader("Content-Type")
        if "watch=1" not in self.path or reply.status != 200:
            return self.answer(reply.status, {}, reply.read())
        self.server.watches.append(self.connection)
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        while piece := reply.read1():
            self.wfile.write(piece)

    def answer(self, status: int, headers: dict, body: bytes) -> None:
        self.server.log.append((self.command, self.path, status))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_) -> None:
        pass
