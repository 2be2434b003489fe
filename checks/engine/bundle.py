"""A snapshot in a file, to be judged again elsewhere."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from seatrial.checks.engine.migration import migrate
from seatrial.checks.engine.origins import without_login
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.redaction.gate import learn_names, redacted
from seatrial.checks.report.origin import this_version
from seatrial.errors import UsageError

KIND = "seatrial-bundle"
FORMAT = 3  # migration.py has a step from each earlier one
PRIVATE = 0o600
MOST_BYTES = 256 << 20  # once parsed, JSON takes about ten times its size


def require_writable(file: Path) -> None:
    """Fails now where `save` would fail after the run. It changes nothing."""
    with _draft_of(file) as (draft, _):
        draft.touch(exist_ok=False)


def save(snapshot: Snapshot, file: Path) -> None:
    """All or nothing: after a failure, a file that was there is as it was."""
    plain = redacted(snapshot)
    bundle = {"kind": KIND, "format": FORMAT, "version": this_version(), "snapshot": plain}
    with _draft_of(file) as (draft, target):
        with open(draft, "x", encoding="ascii", opener=partial(os.open, mode=PRIVATE)) as stream:
            stream.write(json.dumps(bundle) + "\n")
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)


@contextlib.contextmanager
def _draft_of(file: Path) -> Iterator[tuple[Path, Path]]:
    """A free name beside the file, and the file that a link to it leads to."""
    try:
        if file.exists() and not file.is_file():  # a rename would replace a device or a pipe
            raise UsageError(f"cannot write the bundle to {file}: it is not a regular file")
        if file.exists() and not os.access(file, os.W_OK):
            raise UsageError(f"cannot write the bundle to {file}: it is read-only")
        target = Path(os.path.realpath(file))
        draft = target.with_name(f".seatrial-{secrets.token_hex(4)}.tmp")
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write the bundle to {file}: {error.strerror or error}") from None


def load(file: Path) -> tuple[Snapshot, str]:
    """Gives the snapshot, and the release that wrote it."""
    bundle = _read(file)
    with blaming_damage(file):
        migrate(bundle["snapshot"], from_format=bundle["format"])
        snapshot = TypeAdapter(Snapshot).validate_python(bundle["snapshot"])
        Snapshot.from_json(bundle["snapshot"])  # refuses an unknown field, which pydantic would drop
        if not snapshot.checks:
            raise ValueError("it holds no check")
        for time in filter(None, (snapshot.date, snapshot.origin.time)):
            datetime.fromisoformat(time)  # waivers and `diff` compare these as text
        learn_names(bundle["snapshot"])
    release = one_line(bundle.get("version") or "")
    # An earlier format has the version only outside the snapshot, and the context as it was written.
    context = snapshot.context and without_login(snapshot.context)
    origin = replace(
        snapshot.origin, version=snapshot.origin.version or release, context=without_login(snapshot.origin.context)
    )
    return replace(snapshot, context=context, origin=origin), release


@contextlib.contextmanager
def blaming_damage(file: Path) -> Iterator[None]:
    """The code that reads a snapshot trusts the observers, so a damaged file can make it raise anything."""
    try:
        yield
    except Exception as error:
        if os.environ.get("SEATRIAL_DEBUG"):
            raise
        raise UsageError(f"{file} is damaged, or from another release of seatrial: {one_line(_fault(error))}") from None


def _contents(file: Path) -> bytes:
    with file.open("rb") as stream:  # it may be a pipe, which tells no size
        data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise UsageError(f"{file} is too big for a bundle: it holds more than {MOST_BYTES >> 20} MiB")
    return data


def _read(file: Path) -> dict[str, Any]:
    try:
        bundle = json.loads(_contents(file))  # with no name, the bytes are freed before they are parsed
    except IsADirectoryError:
        raise UsageError(f"cannot read {file}: it is a folder, so name one of the bundles in it") from None
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a bundle, or is cut short: it is not JSON ({error})") from None
    if not isinstance(bundle, dict) or bundle.get("kind") != KIND:
        raise UsageError(f"{file} is not a bundle; `seatrial check --bundle FILE` writes one")
    found = bundle.get("format")
    if type(found) is not int or found < 1:
        raise UsageError(f"{file} is damaged: it does not say which format it has")
    if found > FORMAT:
        raise UsageError(f"{file} has format {one_line(found)}, and the newest known is {FORMAT}: upgrade seatrial")
    return bundle


def _fault(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'])) or 'snapshot'}: {first['msg']}"
    return f"{error} is missing" if isinstance(error, KeyError) else str(error) or type(error).__name__


def one_line(quoted: object) -> str:
    """Makes text from the file fit in an error message."""
    return " ".join(str(quoted)[:200].split())
