"""The ends of the ranks' logs, and what NCCL says of itself."""

import re
import time
from datetime import datetime

from seatrial.checks.observers.run import Run
from seatrial.checks.redaction import masked
from seatrial.checks.why import signs
from seatrial.kube import Forbidden, KubeError, Object
from seatrial.threads import each_in_background

READ_LINES, LAST_LINES, TELLING_LINES, LINE_LENGTH = 400, 25, 8, 400
READ_LENGTH = 4 * LINE_LENGTH  # a line is masked before it is cut, or half of a secret could stay
MOST_LOGS = 400
NCCL_PORT, NCCL_BYTES, NCCL_PAUSE_SECONDS = 28028, 1 << 16, 2
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def read(run: Run, wanted: list[tuple[Object, Object]], seconds: float) -> dict[str, str]:
    """Adds to each (pod, container) its "log", and "ended_log" if it has ended. Gives what could not be read."""
    deadline, unread = time.monotonic() + seconds, {}

    def one(entry: tuple[Object, Object]) -> None:
        pod, container = entry
        ending = container["ending"]
        try:
            if container["running_since"] or not ending["is_past"]:
                container["log"] = _tail(run, pod, container, previous=False)
            if ending and ending["exitCode"]:
                container["ended_log"] = (
                    _tail(run, pod, container, previous=True) if ending["is_past"] else container["log"]
                )
        except Forbidden:
            unread["logs"] = "we may not read them"
        except KubeError as error:
            unread[f"the log of {pod['name']}"] = masked(str(error))[:200]

    def in_time(entry: tuple[Object, Object]) -> bool:
        if is_in_time := time.monotonic() < deadline:
            one(entry)
        return is_in_time

    if (done := sum(each_in_background(in_time, wanted[:MOST_LOGS]))) < len(wanted):
        unread[f"{len(wanted) - done} of {len(wanted)} logs"] = "too many; ask about one job"
    return unread


def _tail(run: Run, pod: Object, container: Object, previous: bool) -> list[tuple[float, str]]:
    where = pod["name"], pod["namespace"], container["name"]
    text = run.kube.logs(*where, lines=READ_LINES, previous=previous, timestamps=True, seconds=run.patience.one_log)
    return condensed(text)


def condensed(text: str) -> list[tuple[float, str]]:
    """The last lines, after the earlier ones that tell something. Each with its time."""
    lines = []
    for stamped in text.split("\n"):
        stamp, _, rest = stamped.partition(" ")
        try:
            at = datetime.fromisoformat(stamp).timestamp()
        except ValueError:  # the kubelet's own word, as when a log has been removed
            continue
        # A progress bar draws over itself.
        parts = (COLOUR.sub("", part[:READ_LENGTH]).strip() for part in rest.rsplit("\r", 3)[-3:])
        lines += [(at, part) for part in parts if part]
    earlier = lines[:-LAST_LINES]
    telling = {line for line in earlier if signs.KNOWN.search(line[1])}
    kept = sorted(telling)[-TELLING_LINES:] + [line for line in earlier if signs.VICTIM.search(line[1])][-2:]
    kept += [line for line in earlier if signs.PROGRESS.search(line[1])][-3:]
    return [(at, masked(line)[:LINE_LENGTH]) for at, line in sorted(set(kept)) + lines[-LAST_LINES:]]


def ask_nccl(run: Run, pods: list[Object]) -> list[str]:
    """Its status, twice, since ranks that run may differ for a moment. Any one rank answers for them all."""
    for pod in pods[:3]:
        if first := _nccl_status(run, pod):
            time.sleep(NCCL_PAUSE_SECONDS)
            return [first, _nccl_status(run, pod)]
    return []


def _nccl_status(run: Run, pod: Object) -> str:
    """Through the kubelet, so that the image needs no tool."""
    answer, deadline = b"", time.monotonic() + 3 * run.patience.one_log  # NCCL itself waits 5 s for a dead rank
    try:
        with run.kube.forward(pod["name"], pod["namespace"], NCCL_PORT) as connection:
            connection.settimeout(2 * run.patience.one_log)
            connection.sendall(b"verbose status\n")
            while len(answer) < NCCL_BYTES and time.monotonic() < deadline and (part := connection.recv(NCCL_BYTES)):
                answer += part
    except (KubeError, OSError):
        pass
    return answer.decode(errors="replace") if answer.startswith(b"NCCL") else ""
