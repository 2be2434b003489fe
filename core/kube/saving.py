"""Saves renewed tokens in a kubeconfig, and leaves all else in it as it was."""

import contextlib
import errno
import fcntl
import io
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

OTHER_RUN_SECONDS = 70  # it makes up to three calls to the issuer
KUBECTL_SECONDS = 1  # it holds its lock only to write, so one that stays was left by a crash


@contextlib.contextmanager
def exclusively(file: Path) -> Iterator[None]:
    """Among our runs, by a lock that ends with its process. It raises OSError if the file cannot be written."""
    if not file.is_file():
        raise OSError(errno.EINVAL, "it is no regular file")
    with file.open("r+b") as stream:
        if not _patiently(lambda: fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB), OTHER_RUN_SECONDS):
            raise OSError(errno.EBUSY, "another run has locked it")
        yield


def with_tokens(file: Path, user: str, tokens: dict[str, str]) -> bytes:
    data = file.read_bytes()
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    try:
        document = yaml.load(data)
        entry = next(each for each in document["users"] if str(each["name"]) == user)
        entry["user"]["auth-provider"]["config"].update(tokens)
        if data.lstrip().startswith(b"{"):
            return json.dumps(document, indent=2).encode() + b"\n"
        yaml.dump(document, written := io.BytesIO())
    except (YAMLError, KeyError, StopIteration, TypeError):
        raise OSError(errno.EINVAL, "it has a doubled key, or no longer names the user") from None
    return written.getvalue()


def save_tokens(file: Path, user: str, tokens: dict[str, str]) -> None:
    """In place, as kubectl does, so that its mode, owner, links and mounts stay."""
    with _kubectls_lock(file), file.open("r+b") as stream:
        data = with_tokens(file, user, tokens)
        # It grows by empty lines first, so that a full disk leaves the old content whole.
        stream.write(b"\n" * (len(data) - stream.seek(0, os.SEEK_END)))
        stream.flush()
        stream.seek(0)
        stream.write(data)
        stream.truncate()
        os.fsync(stream.fileno())


@contextlib.contextmanager
def _kubectls_lock(file: Path) -> Iterator[None]:
    """Held only while we write: kubectl does not wait for it, and would lose a token of its own."""
    lock = file.with_name(f"{file.name}.lock")
    try:
        is_ours = _patiently(lambda: lock.touch(0o600, exist_ok=False), KUBECTL_SECONDS)
    except OSError:  # the folder is read-only. To write without the lock is better than to lose the token.
        is_ours = False
    try:
        yield
    finally:
        if is_ours:
            lock.unlink(missing_ok=True)


def _patiently(take: Callable[[], None], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError, FileExistsError):
            take()
            return True
        time.sleep(0.05)
    return False
