"""A scheduler extender on loopback. Each keyword is a verb, and a function from request to reply."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Extender(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, tls: tuple | None = None, **verbs) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.verbs = verbs
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/scheduler"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *details) -> None:
        self.shutdown()
        super().__exit__(*details)

    def handle_error(self, request, client_address) -> None:
        """A client that has timed out is part of the tests."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.verbs[self.path.removeprefix("/scheduler/")](request)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_) -> None:
        pass
