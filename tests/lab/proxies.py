"""Proxies on loopback, which lead only to the lab's API server."""

import base64
import contextlib
import json
import random
import re
import select
import socket
import socketserver
import ssl
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ruamel.yaml import YAML

from seatrial.certificates import Authority
from seatrial.lab.state import Lab

REQUEST = re.compile(rb"(GET|POST|PUT|PATCH|DELETE) /")
TOO_MANY = b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
IDLE_SECONDS = 120
SURE_BY = 5  # chance alone could spare a short command altogether


@dataclass
class Trouble:
    drop: float = 0  # the share of requests whose connection is cut, once the server has them
    throttle: float = 0  # the share that get a 429
    delay: float = 0  # seconds, for each request
    after: bytes = b""  # it begins with the first request that holds this
    is_silent: bool = False  # nothing passes, and nothing is closed
    hits: int = 0
    chances: int = 0
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    def strikes(self, share):
        if self.after or not share:
            return False
        self.chances += 1
        is_struck = self.chance.random() < share or (self.chances >= SURE_BY and not self.hits)
        self.hits += is_struck
        return is_struck


@contextlib.contextmanager
def _serving(handle):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                handle(self.request)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _to_the_lab(cluster):
    return socket.create_connection(("127.0.0.1", urlsplit(cluster["server"]).port))


def _carry(near, far, trouble):
    while ready := select.select([near, far], [], [], IDLE_SECONDS)[0]:
        for source in ready:
            if not (data := source.recv(1 << 16)):
                return
            if is_request := source is near and bool(REQUEST.match(data)):
                trouble.after = b"" if trouble.after in data else trouble.after
            if trouble.strikes(trouble.is_silent):
                continue
            if is_request and trouble.strikes(trouble.throttle):
                near.sendall(TOO_MANY)
                near.settimeout(1)
                while near.recv(1 << 16):
                    pass
                return
            if is_request and trouble.strikes(bool(trouble.delay)):
                time.sleep(trouble.delay)
            (far if source is near else near).sendall(data)
            if is_request and trouble.strikes(trouble.drop):
                return


def _written(folder, config, **cluster):
    config["clusters"][0]["cluster"] = config["clusters"][0]["cluster"] | cluster
    (folder / "through-proxy").write_text(json.dumps(config))
    return folder / "through-proxy"


@contextlib.contextmanager
def troubled(folder, kubeconfig, trouble):
    """Gives a kubeconfig. The one that it is given must have a token, since the proxy ends TLS."""
    config, authority = YAML(typ="safe").load(kubeconfig), Authority.create("proxy")
    cluster, pair = config["clusters"][0]["cluster"], authority.issue("proxy", hosts=["127.0.0.1"])
    (folder / "proxy.pem").write_text(pair.certificate + pair.key)
    front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    front.load_cert_chain(folder / "proxy.pem")
    front.num_tickets = 0
    back = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    back.maximum_version = ssl.TLSVersion.TLSv1_2  # after 1.3's handshake comes a ticket, which `select` takes for data

    def handle(client):
        with (
            front.wrap_socket(client, server_side=True) as near,
            back.wrap_socket(_to_the_lab(cluster), server_hostname="127.0.0.1") as far,
        ):
            _carry(near, far, trouble)

    with _serving(handle) as port:
        trusted = {"certificate-authority-data": base64.b64encode(authority.certificate.encode()).decode()}
        yield _written(folder, config, server=f"https://127.0.0.1:{port}", **trusted)


@contextlib.contextmanager
def bastion(folder, scheme):
    """Gives a kubeconfig whose server has a name that only this proxy knows."""
    config = YAML(typ="safe").load(Lab().kubeconfig)
    cluster = config["clusters"][0]["cluster"]

    def handle(near):
        asked = near.recv(4096)
        if scheme == "socks5":
            near.sendall(b"\x05\x00")
            asked = near.recv(4096)
        if b"api.lab.invalid" in asked:
            near.sendall(b"\x05\x00\x00\x01" + bytes(6) if scheme == "socks5" else b"HTTP/1.1 200 OK\r\n\r\n")
            with _to_the_lab(cluster) as far:
                _carry(near, far, Trouble())

    with _serving(handle) as port:
        route = {"proxy-url": f"{scheme}://127.0.0.1:{port}", "tls-server-name": "kubernetes.default.svc"}
        yield _written(folder, config, server="https://api.lab.invalid:6443", **route)
