"""The connections to the API server and the credentials on them, renewed when the server stops taking them."""

import socket
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any

import urllib3

from seatrial.kube.config import Login
from seatrial.kube.errors import Unreachable

PAUSE_SECONDS = 5  # between logins that keep failing, since each may open a browser


class Session:
    def __init__(self, log_in: Callable[[], Login]) -> None:
        from kubernetes.client import ApiClient

        login = log_in()
        login.configuration.connection_pool_maxsize = 32
        if not login.configuration.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self.pool: urllib3.PoolManager = ApiClient(login.configuration).rest_client.pool_manager
        _verify_as_kubectl_does(self.pool)
        self.server: str = login.configuration.host
        self.headers = [("User-Agent", "seatrial"), *login.headers]
        self._log_in = log_in
        self._lock = threading.Lock()
        self._next: Session | None = None
        self._failure: Unreachable | None = None
        self._failure_stands_until = 0.0

    def renewed(self, began: float) -> "Session":
        """Logs in once, however many calls were refused. A call that `began` after a failure tries again."""
        with self._lock:
            if self._next:
                return self._next
            if self._failure and began < self._failure_stands_until:
                raise self._failure
            try:
                self._next = Session(self._log_in)
            except Unreachable as failure:
                self._failure_stands_until = time.monotonic() + (PAUSE_SECONDS if self._failure else 0)
                self._failure = failure
                raise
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


def _verify_as_kubectl_does(manager: Any) -> None:
    """From Python 3.13, the default refuses an authority that lacks some extensions, as those of older clusters do.

    Each connection gets its own context, since urllib3 changes the one that it is given while others use it.
    """
    usual: Any = manager.pool_classes_by_scheme["https"]  # a SOCKS proxy has its own

    class Pool(usual):  # type: ignore[misc]
        def _new_conn(self) -> Any:
            connection = super()._new_conn()
            context = urllib3.util.create_urllib3_context(cert_reqs=connection.cert_reqs)
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a kubeconfig may name an intermediate authority
            if not connection.ca_certs:
                context.load_default_certs()
            connection.ssl_context = context
            return connection

    manager.pool_classes_by_scheme = {**manager.pool_classes_by_scheme, "https": Pool}
