"""The connections to the API server and the credentials on them, renewed when the server stops taking them."""

import socket
import threading
from collections.abc import Callable
from typing import Any

import urllib3

from seatrial.kube.config import Login
from seatrial.kube.errors import Unreachable


class Session:
    def __init__(self, log_in: Callable[[], Login]) -> None:
        from kubernetes.client import ApiClient

        login = log_in()
        login.configuration.connection_pool_maxsize = 32
        if not login.configuration.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self.pool: urllib3.PoolManager = ApiClient(login.configuration).rest_client.pool_manager
        self.server: str = login.configuration.host
        self.headers = [("User-Agent", "seatrial"), *login.headers]
        self._log_in = log_in
        self._lock = threading.Lock()
        self._next: Session | Unreachable | None = None

    def renewed(self) -> "Session":
        """Logs in once, however many calls were refused."""
        with self._lock:
            try:
                self._next = self._next or Session(self._log_in)
            except Unreachable as failure:
                self._next = failure
        if isinstance(self._next, Unreachable):
            raise self._next
        return self._next

    def connect(self, seconds: float) -> socket.socket:
        """For a WebSocket, by the way that every other call takes: the same proxy, certificates and server name."""
        pool: Any = self.pool.connection_from_url(self.server)
        connection = pool._new_conn()
        connection.timeout = seconds
        if pool.proxy and pool.scheme == "https":
            pool._prepare_proxy(connection)
        else:
            connection.connect()
        opened: socket.socket = connection.sock
        connection.sock = None
        return opened
