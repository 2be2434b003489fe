"""HTTP and WebSocket calls to the API server, with their failures put into our terms."""

import json
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

import urllib3

from seatrial.kube.errors import Absent, Forbidden, KubeError, Refused, Unreachable
from seatrial.threads import in_background

CONNECT_SECONDS = 5.0
Query = Mapping[str, Any]
T = TypeVar("T")


class Transport:
    def __init__(self, configuration: Any) -> None:
        from kubernetes.client import ApiClient

        configuration.connection_pool_maxsize = 32
        if not configuration.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._configuration = configuration
        self._pool = ApiClient(configuration).rest_client.pool_manager
        self.server: str = configuration.host

    def request(
        self, method: str, path: str, query: Query, seconds: float, body: Any = None, content_type: str = ""
    ) -> bytes:
        deadline = time.monotonic() + seconds
        while True:
            try:
                response = self._open(method, path, query, deadline, body, content_type, preload=True)
            except (urllib3.exceptions.HTTPError, OSError) as error:
                raise self._unreachable(error) from None
            pause = response.headers.get("Retry-After", "")
            wait = int(pause) if pause.isdigit() else 1
            if response.status != 429 or time.monotonic() + wait >= deadline:
                return self._checked(response).data
            time.sleep(wait)

    def lines(self, path: str, query: Query, seconds: float) -> Iterator[bytes]:
        """A streamed answer. It simply ends when the time is up or the connection breaks."""
        try:
            response = self._open("GET", path, query, time.monotonic() + seconds, None, "", preload=False)
            try:
                pending = b""
                for chunk in self._checked(response).stream(None):
                    *complete, pending = (pending + chunk).split(b"\n")
                    yield from complete
            finally:
                response.close()
                response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError):
            return

    def execute(self, path: str, query: Query, seconds: float) -> tuple[int, str, str]:
        """An exec: its exit code, output and error output."""
        from kubernetes.stream.ws_client import ERROR_CHANNEL, WSClient

        def run() -> tuple[int, str, str]:
            client = WSClient(
                self._configuration, self._socket_url(path, query), self._credentials(), capture_all=False
            )
            try:
                client.run_forever(seconds)
                if client.is_open():
                    raise TimeoutError
                status = json.loads(client.read_channel(ERROR_CHANNEL) or "{}")
                return _exit_code(status), client.read_stdout(0), client.read_stderr(0)
            finally:
                client.close(timeout=0)

        return self._over_websocket("exec", run, seconds)

    def forward(self, path: str, port: int, seconds: float) -> socket.socket:
        from kubernetes.stream.ws_client import PortForward, create_websocket

        def run() -> socket.socket:
            url = self._socket_url(path, {"ports": port})
            headers = {**self._credentials(), "sec-websocket-protocol": "v4.channel.k8s.io"}
            tunnel = PortForward(create_websocket(self._configuration, url, headers), [port])
            return socket.socket(fileno=tunnel.socket(port).detach())  # the tunnel ends when this is closed

        return self._over_websocket("port-forward", run, seconds)

    def _socket_url(self, path: str, query: Query) -> str:
        return "ws" + self._url(path, query).removeprefix("http")

    def _over_websocket(self, what: str, run: Callable[[], T], seconds: float) -> T:
        try:
            return in_background(run).result(seconds)
        except TimeoutError:
            raise KubeError(f"{what} gave no result in {seconds:.0f} s") from None
        except KubeError:
            raise
        except Exception as error:  # the WebSocket library's own, which share no useful base
            status = getattr(error, "status_code", None)
            if status:
                raise self._refusal(status, getattr(error, "resp_body", None) or b"") from None
            raise KubeError(f"{what} failed: {error}") from None

    def _open(
        self, method: str, path: str, query: Query, deadline: float, body: Any, content_type: str, preload: bool
    ) -> urllib3.BaseHTTPResponse:
        left = max(deadline - time.monotonic(), 0.01)
        headers = {"Accept": "application/json, */*", "User-Agent": "seatrial", **self._credentials()}
        if body is not None:
            headers["Content-Type"] = content_type or "application/json"
        # A pooled connection may have been closed meanwhile; only a read is safe to send twice.
        for last in (method != "GET", True):
            try:
                response: urllib3.BaseHTTPResponse = self._pool.request(
                    method,
                    self._url(path, query),
                    body=None if body is None else json.dumps(body),
                    headers=headers,
                    timeout=urllib3.Timeout(total=left, connect=min(left, CONNECT_SECONDS)),
                    retries=False,
                    preload_content=preload,
                )
                break
            except urllib3.exceptions.ProtocolError:
                if last:
                    raise
        return response

    def _url(self, path: str, query: Query) -> str:
        given = {key: value for key, value in query.items() if value is not None}
        return self.server + path + (f"?{urlencode(given, doseq=True)}" if given else "")

    def _credentials(self) -> dict[str, str]:
        return {auth["key"]: auth["value"] for auth in self._configuration.auth_settings().values()}

    def _checked(self, response: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
        if response.status >= 300:
            raise self._refusal(response.status, response.data)
        return response

    def _refusal(self, status: int, body: bytes) -> KubeError:
        if status == 401:
            return Unreachable(f"the cluster at {self.server} does not accept the kubeconfig's credentials")
        try:
            message = json.loads(body)["message"]
        except (ValueError, KeyError, TypeError):
            message = f"HTTP {status} from {self.server}: {body[:200].decode(errors='replace').strip()}"
        return {403: Forbidden, 404: Absent}.get(status, Refused)(status, message)

    def _unreachable(self, error: BaseException) -> Unreachable:
        while cause := error.__cause__ or next((a for a in error.args if isinstance(a, Exception)), None):
            error = cause
        timed_out = isinstance(error, TimeoutError)
        reason = "timed out" if timed_out else getattr(error, "strerror", None) or str(error)
        return Unreachable(f"the cluster at {self.server} does not answer: {reason}")


def _exit_code(status: dict[str, Any]) -> int:
    if status.get("status") == "Success":
        return 0
    for cause in status.get("details", {}).get("causes", []):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise KubeError(f"exec failed: {status.get('message', 'the connection closed early')}")
