"""Talks to a registry's pod through a port-forward, which needs no port on this machine."""

import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPSConnectionPool
from urllib3.connection import HTTPSConnection

from seatrial.checks.observers.tiny_image import Blob

SERVER = "https://localhost"  # a name in its certificate; nothing is sent there
REPOSITORY = "seatrial/probe"
SECONDS = 20


class Client:
    def __init__(self, session: requests.Session) -> None:
        self._session = session
        self._pushed: list[str] = []

    def push(self, tag: str, layer: Blob, config: Blob, manifest: Blob) -> None:
        for blob in (layer, config):
            place = self._send("POST", f"/v2/{REPOSITORY}/blobs/uploads/").headers["Location"]
            self._send("PUT", f"{place}{'&' if '?' in place else '?'}digest={blob.digest}", blob.data)
        self._send("PUT", f"/v2/{REPOSITORY}/manifests/{tag}", manifest.data, manifest.media_type)
        self._pushed += [f"manifests/{manifest.digest}", f"blobs/{config.digest}"]  # every run has the same layer

    def remove_pushed(self) -> None:
        with suppress(requests.RequestException):
            for path in self._pushed:
                self._send("DELETE", f"/v2/{REPOSITORY}/{path}")

    def _send(
        self, method: str, path: str, data: bytes = b"", kind: str = "application/octet-stream"
    ) -> requests.Response:
        answer = self._session.request(
            method, SERVER + path, data=data, headers={"Content-Type": kind}, timeout=SECONDS, allow_redirects=False
        )
        answer.raise_for_status()
        return answer


@contextmanager
def connected(forward: Callable[[], socket.socket], ca: str, login: str) -> Iterator[Client]:
    class Connection(HTTPSConnection):
        def _new_conn(self) -> socket.socket:
            tunnel = forward()
            tunnel.settimeout(SECONDS)
            return tunnel

    class Pool(HTTPSConnectionPool):
        ConnectionCls = Connection

    adapter = HTTPAdapter()
    adapter.poolmanager.pool_classes_by_scheme = {"https": Pool}
    with tempfile.NamedTemporaryFile("w") as trusted, requests.Session() as session:
        trusted.write(ca)
        trusted.flush()
        session.trust_env, session.verify = False, trusted.name
        session.headers["Authorization"] = f"Basic {login}"
        session.mount("https://", adapter)
        client = Client(session)
        yield client
        client.remove_pushed()
