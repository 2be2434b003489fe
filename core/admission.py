"""An HTTPS server for a mutating admission webhook. Standard library only."""

import base64
import json
import signal
import socket
import socketserver
import ssl
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any

Object = dict[str, Any]

PORT = 9443
CERTIFICATE_FOLDER = "/tmp/k8s-webhook-server/serving-certs"
MOST_BYTES = 8 << 20  # an object and its old self, each within the API server's own limit
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
IDLE_SECONDS = 120  # longer than the API server keeps an idle connection, so that it is the one to close


@dataclass(frozen=True)
class Changes:
    patch: list[Object] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


Mutate = Callable[[Object], Changes]


def put(path: tuple[str | int, ...], value: Any) -> Object:
    """The JSON Patch operation that sets a key of a mapping, whether or not it is there."""
    pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
    return {"op": "add", "path": pointer, "value": value}


def answer(review: Object, mutate: Mutate) -> Object:
    """It never refuses: what it cannot make sense of is for the API server's own validation."""
    request = review["request"]
    response = {"uid": request["uid"], "allowed": True}
    try:
        changes = mutate(request)
    except MALFORMED as error:
        print(f"left a malformed object alone: {error!r}", file=sys.stderr, flush=True)
        changes = Changes()
    if changes.patch:
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(changes.patch).encode()).decode()}
    if changes.warnings:
        response["warnings"] = changes.warnings
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def serve(mutate: Mutate, address: tuple[str, int] = ("", PORT), folder: str = CERTIFICATE_FOLDER) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{folder}/tls.crt", f"{folder}/tls.key")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        timeout = IDLE_SECONDS
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self._reply({})

        def do_POST(self) -> None:
            try:
                if not 0 < (length := int(self.headers["Content-Length"])) <= MOST_BYTES:
                    raise ValueError(length)
                reply = answer(json.loads(self.rfile.read(length)), mutate)
            except (LookupError, RecursionError, TypeError, ValueError):
                self.send_error(400, "not an AdmissionReview")
            else:
                self._reply(reply)

        def _reply(self, document: Object) -> None:
            data = json.dumps(document).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = allow_reuse_address = True
        request_queue_size = 128
        address_family = socket.AF_INET6 if not address[0] and socket.has_dualstack_ipv6() else socket.AF_INET

        def server_bind(self) -> None:
            if self.address_family == socket.AF_INET6:
                self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            super().server_bind()

        def handle_error(self, request: Any, client_address: Any) -> None:
            print(f"dropped a connection: {sys.exception()!r}", file=sys.stderr, flush=True)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # a container's first process has no default
    with Server(address, Handler) as server:
        # The handshake is left to each connection's thread, so that a silent client holds up no other.
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.serve_forever()
