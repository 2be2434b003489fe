"""Other processes: knowing one again by more than its id, and running one so that nothing of it is left."""

import ctypes
import errno
import json
import os
import secrets
import select
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from seatrial.errors import SeatrialError

GRACE_SECONDS = 5
PIDFD_OPEN = 434
MARK = "SEATRIAL_STARTED_BY"
MOST_ROUNDS = 20


@dataclass(frozen=True)
class Process:
    pid: int
    started: str

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        try:
            state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return None if state == "Z" else cls(pid, f"{boot}+{fields[18]}")

    @classmethod
    def load(cls, file: Path) -> "Process | None":
        """The process that wrote the file, if it still runs."""
        try:
            recorded = cls(**json.loads(file.read_text()))
        except (FileNotFoundError, ValueError):
            return None
        return recorded if cls.find(recorded.pid) == recorded else None

    def kill(self, seconds: float) -> bool:
        """Whether it ended in time. A namespace's first process ends after all the others in it."""
        # By number, since a Python that was built for old systems, as conda's and uv's are, has no os.pidfd_open.
        if (handle := ctypes.CDLL(None, use_errno=True).syscall(PIDFD_OPEN, self.pid, 0)) < 0:
            if (code := ctypes.get_errno()) == errno.ESRCH:
                return True
            raise OSError(code, os.strerror(code))
        try:
            if self.find(self.pid) != self:
                return True
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            return bool(select.select([handle], [], [], seconds)[0])
        finally:
            os.close(handle)


def record_self(file: Path) -> None:
    """Write down our id on the host. /proc must still be the host's."""
    own = Process.find(int(Path("/proc/self").readlink().name))
    assert own
    file.write_text(json.dumps(asdict(own)))


def run_to_end(command: list[str], env: dict[str, str], seconds: float, output: TextIO | None = None) -> int:
    """Its exit code, as a shell gives it. It can ask nothing, and what it started ends with it, or with us."""
    process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, start_new_session=True)
    try:
        code = process.wait(seconds)
    except subprocess.TimeoutExpired:
        raise SeatrialError(f"{Path(command[0]).name} did not end in {seconds:.0f} s") from None
    finally:
        try:
            _signal_session(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
        finally:
            _signal_session(process.pid, signal.SIGKILL)
            process.wait(GRACE_SECONDS)
    return code if code >= 0 else 128 - code


def _signal_session(leader: int, number: int) -> None:
    """Pulumi gives its plugins process groups of their own. Without /proc, only the leader's is reached."""
    groups = {leader}
    for pid in (int(entry.name) for entry in Path("/proc").glob("[0-9]*")):
        with suppress(ProcessLookupError, PermissionError):
            groups |= {os.getpgid(pid)} if os.getsid(pid) == leader else set()
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


@contextmanager
def ending_with_us() -> Iterator[None]:
    """The processes that are started inside this end when it does, even if we are killed. It needs /proc.

    They are known by a variable that they inherit. A watcher in a session of its own outlives us, and ends them
    when its stdin closes. A daemon that has left our session, such as a login helper's agent, is left alone.
    """
    if sys.platform != "linux":
        yield
        return
    mark, outer = secrets.token_hex(8), os.environ.get(MARK)
    command = [sys.executable, "-I", "-m", __name__, mark, str(os.getsid(0))]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True):
        os.environ[MARK] = mark
        try:
            yield
        finally:
            del os.environ[MARK]
            if outer:
                os.environ[MARK] = outer


def _end_marked(mark: str, session: int) -> None:
    for _ in range(MOST_ROUNDS):  # one may start another just before it is killed
        if not (marked := list(_marked(mark, session))):
            return
        for process in marked:  # all before any is awaited, since on a busy machine one may be slow to end
            process.kill(0)
        for process in marked:
            process.kill(GRACE_SECONDS)


def _marked(mark: str, session: int) -> Iterator[Process]:
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            process = Process.find(int(entry.name))
            if process and os.getsid(process.pid) == session:
                variables = (entry / "environ").read_bytes().split(b"\0")
                if f"{MARK}={mark}".encode() in variables:
                    yield process


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _end_marked(sys.argv[1], int(sys.argv[2]))
