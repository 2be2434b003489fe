"""Serves metrics, and the answers to a kubelet's probes, at the address that --metrics names."""

import re
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry, MetricsHandler

from seatrial.errors import UsageError

ADDRESS = re.compile(r"((?P<host>\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9.-]*):)?(?P<port>[0-9]{1,5})")
EVERYWHERE = ""
Probes = Mapping[str, Callable[[], bool]]  # by their paths


class _Handler(MetricsHandler):
    timeout = 10  # or a client that sends nothing would keep its thread for ever
    server: "_Server"

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path in ("/", "/metrics"):
            super().do_GET()
        elif probe := self.server.probes.get(path):
            self.send_response(200 if probe() else 503)
            self.end_headers()
        else:
            self.send_error(404)


class _Server(ThreadingTCPServer):
    """The library's own server has neither a timeout, nor one socket for both IPv4 and IPv6."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, registry: CollectorRegistry, probes: Probes) -> None:
        self.probes = probes
        if ":" in host or (host == EVERYWHERE and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__((host, port), _Handler.factory(registry))

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6 and self.server_address[0] == EVERYWHERE:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def handle_error(self, *_: object) -> None:
        """No traceback. The scrape fails, which Prometheus shows."""


def host_and_port(address: str) -> tuple[str, int]:
    found = ADDRESS.fullmatch(address)
    if not found or int(found["port"]) > 65535:
        raise UsageError("--metrics takes PORT for this machine only, :PORT for every interface, or HOST:PORT")
    host = "127.0.0.1" if found["host"] is None else found["host"].strip("[]")
    return host, int(found["port"])


@contextmanager
def listening(address: str, registry: CollectorRegistry, probes: Probes) -> Iterator[int]:
    """Gives the port."""
    try:
        server = _Server(*host_and_port(address), registry, probes)
    except OSError as error:
        raise UsageError(f"--metrics cannot listen on {address}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
