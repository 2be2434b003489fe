"""Processes that are known again by more than their id, which the kernel gives out anew."""

import json
import os
import select
import signal
from dataclasses import asdict, dataclass
from pathlib import Path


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
        try:
            handle = os.pidfd_open(self.pid)
        except ProcessLookupError:
            return True
        try:
            if self.find(self.pid) != self:
                return True
            signal.pidfd_send_signal(handle, signal.SIGKILL)
            return bool(select.select([handle], [], [], seconds)[0])
        finally:
            os.close(handle)


def record_self(file: Path) -> None:
    """Write down our id on the host. /proc must still be the host's."""
    own = Process.find(int(Path("/proc/self").readlink().name))
    assert own
    file.write_text(json.dumps(asdict(own)))
