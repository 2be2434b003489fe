"""HTTP and WebSocket calls to the API server, with their failures put into our terms."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

import urllib3

from seatrial.kube.clock import Clock
from seatrial.kube.config import Login
from seatrial.kube.errors import Absent, Forbidden, KubeError, Refused, Unreachable
from seatrial.kube.session import Session
from seatrial.kube.streams import PROTOCOL
from seatrial.threads import in_background

if TYPE_CHECKING:
    from websocket import WebSocket

CONNECT_SECONDS = 5.0
OPEN_SECONDS = 15.0  # for the headers of a stream
SILENCE_SECONDS, IMPATIENT_SECONDS = 20.0, 2.0  # after so long with no answer at all, calls get only this much
READ_TRIES, PAUSE_SECONDS = 3, 0.3
BROKEN = (urllib3.exceptions.HTTPError, OSError)
# Admission could not book an object against its quota, as when several are made at once. Nothing was made.
QUOTA_RACE = re.compile("Operation cannot be fulfilled on resourcequotas |.*resource quota evaluation timed out")
Query = Mapping[str, Any]
T = TypeVar("T")


class _Expired(Unreachable):
    pass


class _Passing(Unreachable):
    """Worth another try."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # set where the server says that it has done nothing


class Transport:
    def __init__(self, log_in: Callable[[], Login]) -> None:
        self._session = Session(log_in)
        self.server = self._session.server
        self.clock = Clock()
        self._answered = time.monotonic()
        self._is_silent = False

    def request(
        self, method: str, path: str, query: Query, seconds: float, body: Any = None, content_type: str = ""
    ) -> bytes:
        def send(session: Session, left: float) -> bytes:
            response = self._open(session, method, path, query, left, body, content_type)
            return b"".join(_chunks(response, time.monotonic() + left))

        return self._persisting(send, seconds, is_safe_twice=method != "POST" or bool(query.get("dryRun")))

    def lines(self, path: str, query: Query, seconds: float) -> Iterator[bytes]:
        """A streamed answer. It simply ends when the time is up or the connection breaks."""
        deadline = time.monotonic() + seconds
        try:
            yield from _lines(self._open(self._session, "GET", path, query, seconds), deadline)
        except (*BROKEN, Unreachable):
            return

    def stream(self, path: str, query: Query, seconds: float) -> Iterator[bytes]:
        """As `lines`, but it is open on return, and raises if the server does not end it in time."""
        deadline = time.monotonic() + seconds
        response = self._persisting(
            lambda session, left: self._open(session, "GET", path, query, left), OPEN_SECONDS, is_safe_twice=True
        )

        def read() -> Iterator[bytes]:
            try:
                yield from _lines(response, deadline)
            except BROKEN as error:
                raise Unreachable(f"the cluster at {self.server} does not answer: {_reason(error)}") from None

        return read()

    def over_websocket(self, path: str, query: Query, seconds: float, use: Callable[["WebSocket"], T]) -> T:
        import websocket

        def connect(session: Session, left: float) -> "WebSocket":
            url, opened = (
                "ws" + self._url(path, query).removeprefix("http"),
                session.connect(min(left, CONNECT_SECONDS)),
            )
            opened.settimeout(left)
            headers = [f"{name}: {value}" for name, value in session.headers if name != "Accept-Encoding"]
            try:
                return websocket.create_connection(url, seconds, socket=opened, header=headers, subprotocols=[PROTOCOL])
            except websocket.WebSocketBadStatusException as refusal:
                pause = (refusal.resp_headers or {}).get("retry-after", "")
                raise self._refusal(refusal.status_code, refusal.resp_body or b"", pause) from None
            except websocket.WebSocketTimeoutException:
                raise TimeoutError from None
            except websocket.WebSocketException as error:
                raise ConnectionResetError(str(error)) from None

        what = path.rpartition("/")[2]
        try:
            return in_background(lambda: use(self._persisting(connect, seconds, is_safe_twice=True))).result(seconds)
        except (TimeoutError, websocket.WebSocketTimeoutException):
            raise KubeError(f"{what} gave no result in {seconds:.0f} s") from None
        except (websocket.WebSocketException, OSError, ValueError) as error:
            raise KubeError(f"{what} failed: {error}") from None

    def _persisting(self, call: Callable[[Session, float], T], seconds: float, *, is_safe_twice: bool) -> T:
        began, tries, is_renewed = time.monotonic(), 0, False
        deadline = began + (min(seconds, IMPATIENT_SECONDS) if self._is_silent else seconds)
        while True:
            session = self._session
            try:
                return self._once(call, session, deadline)
            except _Expired:
                if is_renewed:
                    raise
                left = deadline - time.monotonic()
                self._session, is_renewed = session.renewed(began), True
                deadline = time.monotonic() + left
            except _Passing as failure:
                tries += failure.retry_after is None
                pause = max(failure.retry_after or 0, PAUSE_SECONDS)
                may_repeat = failure.retry_after is not None or (is_safe_twice and tries < READ_TRIES)
                if not may_repeat or time.monotonic() + pause >= deadline:
                    self._is_silent |= time.monotonic() - max(began, self._answered) >= SILENCE_SECONDS
                    raise
                time.sleep(pause)

    def _once(self, call: Callable[[Session, float], T], session: Session, deadline: float) -> T:
        try:
            result = call(session, max(deadline - time.monotonic(), 0.01))
        except BROKEN as error:
            raise _Passing(f"the cluster at {self.server} does not answer: {_reason(error)}") from None
        except Refused:
            self._heard()
            raise
        self._heard()
        return result

    def _heard(self) -> None:
        self._answered, self._is_silent = time.monotonic(), False

    def _open(
        self, session: Session, method: str, path: str, query: Query, left: float, body: Any = None, kind: str = ""
    ) -> urllib3.BaseHTTPResponse:
        headers = urllib3.HTTPHeaderDict([("Accept", "application/json, */*"), *session.headers])
        if body is not None:
            headers["Content-Type"] = kind or "application/json"
        response = session.pool.request(
            method,
            self._url(path, query),
            body=None if body is None else json.dumps(body),
            headers=headers,
            timeout=urllib3.Timeout(total=left, connect=min(left, CONNECT_SECONDS)),
            retries=False,
            preload_content=False,
        )
        if response.status >= 300:
            said = b"".join(_chunks(response, time.monotonic() + left))
            raise self._refusal(response.status, said, response.headers.get("Retry-After", ""))
        self.clock.note(response.headers.get("Date", ""))
        return response

    def _url(self, path: str, query: Query) -> str:
        given = {key: value for key, value in query.items() if value is not None}
        return self.server + path + (f"?{urlencode(given, doseq=True)}" if given else "")

    def _refusal(self, status: int, body: bytes, retry_after: str) -> KubeError:
        if status == 401:
            fix = "log in again, or ask for a new kubeconfig"
            return _Expired(f"the cluster at {self.server} does not accept the kubeconfig's credentials: {fix}")
        if failing := re.findall(rb"(?m)^\[-\].*", body):  # a health endpoint lists its checks
            return Refused(status, b"; ".join(failing).decode(errors="replace"))
        try:
            message = str(json.loads(body)["message"])
        except (ValueError, KeyError, TypeError):  # a proxy has answered, or the server's rate limiter
            message = f"HTTP {status} from {self.server}: {body[:200].decode(errors='replace').strip()}"
            is_transient = status not in (403, 404)
        else:
            is_transient = (status in (429, 502, 503, 504) or "etcdserver:" in message) and "webhook" not in message
        if QUOTA_RACE.match(message):
            return _Passing(f"the cluster at {self.server} is busy: {message}", retry_after=0)
        if is_transient:
            pause = None
            if status == 429:
                pause = int(retry_after) if retry_after.isdigit() else 1
            return _Passing(f"the cluster at {self.server} is busy or out of reach: {message}", pause)
        return {403: Forbidden, 404: Absent}.get(status, Refused)(status, message)


def _lines(response: urllib3.BaseHTTPResponse, deadline: float) -> Iterator[bytes]:
    pending = b""
    for chunk in _chunks(response, deadline):
        *complete, pending = (pending + chunk).split(b"\n")
        yield from complete


def _chunks(response: urllib3.BaseHTTPResponse, deadline: float) -> Iterator[bytes]:
    """A socket's timeout begins anew with each byte, so an answer that trickles needs a deadline of ours."""
    try:
        while True:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            if opened := getattr(response.connection, "sock", None):
                opened.settimeout(left)
            if not (chunk := response.read1(1 << 20, decode_content=True)):
                return
            yield chunk
    except BaseException:
        response.close()
        raise
    finally:
        response.release_conn()


def _reason(error: BaseException) -> str:
    while cause := error.__cause__ or next((a for a in error.args if isinstance(a, Exception)), None):
        error = cause
    return "timed out" if isinstance(error, TimeoutError) else getattr(error, "strerror", None) or str(error)
