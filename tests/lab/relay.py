"""A TCP relay before the API server, which leaves TLS and HTTP/2 as they are and can let connections go silent."""

import contextlib
import json
import socket
import threading

from controlplane import ControlPlane


class TcpRelay:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.sockets: list[socket.socket] = []
        self.http2: list[socket.socket] = []
        self.silent: set[socket.socket] = set()
        stored = json.loads(plane.kubeconfig.read_text())
        port = self.listener.getsockname()[1]
        stored["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{port}"
        self.kubeconfig = plane.dir / f"relay-{port}.kubeconfig"
        self.kubeconfig.write_text(json.dumps(stored))
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self, only_http2: bool = False) -> None:
        """The connections that are open now stay open, and carry nothing more. New ones work."""
        self.silent |= set(self.http2 if only_http2 else self.sockets)

    def close(self) -> None:
        for each in [self.listener, *self.sockets]:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self.plane.port))
                self.sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                # A TLS ClientHello lists the protocols that the client offers.
                if data.startswith(b"\x16\x03\x01") and b"\x02h2\x08http/1.1" in data:
                    self.http2 += [source, target]
                if source not in self.silent:
                    target.sendall(data)
            if source not in self.silent:
                target.shutdown(socket.SHUT_RDWR)
