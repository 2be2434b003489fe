"""The folder of saved bundles, as FOLDER/NAMESPACE/JOB/TIME_KIND_UID_MARK.json. No other file in it is touched."""

import re
import secrets
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seatrial.checks.engine import bundle
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.jobs.view import JobView
from seatrial.errors import UsageError

PRIVATE = 0o700
NAME = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")  # of a namespace or a job
FILE = re.compile(r"\d{8}T\d{6}Z_(?P<word>[a-z0-9]+)_(?P<uid>[-\w]+)_[0-9a-f]{6}\.json")
UNTOLD = ".untold"  # a file with this suffix stands beside a bundle until its Events are posted
OVERHEAD_BYTES = 8192  # of each bundle on a disk: its folder, and the rest of its last block
MOST_BUNDLES = 10_000


class Saved(NamedTuple):
    file: Path
    word: str  # the job's kind
    uid: str


class _Entry(NamedTuple):
    at: float
    size: int
    namespace: str


def saved_for(folder: Path, namespace: str, name: str) -> list[Saved]:
    """The oldest first. Raises OSError if the folder is another user's."""
    if not NAME.fullmatch(namespace) or not NAME.fullmatch(name):
        return []
    try:
        files = sorted((folder / namespace / name).iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [Saved(file, found["word"], found["uid"]) for file in files if (found := FILE.fullmatch(file.name))]


class Evidence:
    def __init__(self, folder: Path, *, most_bytes: int, most_seconds: float) -> None:
        self.folder, self.size = folder.absolute(), 0
        self._most_bytes, self._most_seconds = most_bytes, most_seconds
        self._entries: dict[str, _Entry] = {}  # by path, the oldest first
        self._lock = threading.RLock()
        try:
            self.folder.mkdir(PRIVATE, parents=True, exist_ok=True)
            bundle.require_writable(self.folder / "bundle.json")
            for file in sorted(self._own_files("*.json"), key=lambda file: file.stat().st_mtime):
                self._note(file)
            for draft in self.folder.glob("*/*/.seatrial-*.tmp"):  # a write that was killed
                draft.unlink()
        except OSError as error:
            raise UsageError(f"cannot keep evidence in {folder}: {error.strerror}") from None
        self.trim()

    def save(self, snapshot: Snapshot, job: JobView) -> Path:
        """It counts as untold until `mark_told`."""
        stamp = re.sub("[-:]", "", snapshot.origin.time)
        name = f"{stamp}_{job.kind.word}_{job.body['metadata']['uid']}_{secrets.token_hex(3)}.json"
        if not (NAME.fullmatch(job.namespace) and NAME.fullmatch(job.name) and FILE.fullmatch(name)):
            raise UsageError("its name cannot be that of a file")
        file = self.folder / job.namespace / job.name / name
        with self._lock:
            for folder in (self.folder, file.parent.parent, file.parent):
                folder.mkdir(PRIVATE, exist_ok=True)
                if folder != self.folder and folder.is_symlink():
                    raise UsageError(f"{folder} is a link")
            file.with_suffix(UNTOLD).touch(bundle.PRIVATE)
        try:
            bundle.save(snapshot, file)
        except UsageError:
            self._remove(file)
            raise
        with self._lock:
            self._note(file)
            self.trim()
            if str(file) not in self._entries:
                raise UsageError("the limit on the folder's size leaves no room for it")
        return file

    def untold(self) -> list[Path]:
        return [file for file in map(Path, list(self._entries)) if file.with_suffix(UNTOLD).exists()]

    def mark_told(self, file: Path) -> None:
        with suppress(OSError):
            file.with_suffix(UNTOLD).unlink()

    def trim(self) -> None:
        """For room, the oldest bundle of the namespace that takes the most goes first."""
        with self._lock:
            oldest = time.time() - self._most_seconds
            for path in [path for path, entry in self._entries.items() if entry.at < oldest]:
                self._remove(Path(path))
            while self.size > self._most_bytes or len(self._entries) > MOST_BUNDLES:
                taken: Counter[str] = Counter()
                for entry in self._entries.values():
                    taken[entry.namespace] += entry.size if self.size > self._most_bytes else 1
                largest = max(taken, key=taken.__getitem__)
                self._remove(Path(next(path for path, each in self._entries.items() if each.namespace == largest)))

    def _own_files(self, pattern: str) -> list[Path]:
        found = (file for file in self.folder.glob(f"*/*/{pattern}") if FILE.fullmatch(file.name))
        return [file for file in found if not any(each.is_symlink() for each in (file, *file.parents[:2]))]

    def _note(self, file: Path) -> None:
        status = file.stat()
        entry = _Entry(status.st_mtime, status.st_size + OVERHEAD_BYTES, file.parent.parent.name)
        self._entries[str(file)] = entry
        self.size += entry.size

    def _remove(self, file: Path) -> None:
        with self._lock:
            if entry := self._entries.pop(str(file), None):
                self.size -= entry.size
            with suppress(OSError):  # a folder that holds more stays
                file.unlink(missing_ok=True)
                file.with_suffix(UNTOLD).unlink(missing_ok=True)
                file.parent.rmdir()
                file.parent.parent.rmdir()
