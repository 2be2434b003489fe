"""Gets the catalog's files, from a mirror folder or from upstream, and verifies each."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry

from seatrial import catalog
from seatrial.errors import SeatrialError, UsageError
from seatrial.names import cache_folder

TIMEOUT_SECONDS = (10, 30)  # to connect, and between bytes
RETRIES = Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))


def obtain(file: catalog.File, mirror: str | None) -> bytes:
    return _from_mirror(file, _folder(mirror)) if mirror else _from_upstream(file)


def _folder(setting: str) -> Path:
    expanded = os.path.expandvars(setting)
    if unset := re.search(r"\$\{?(\w+)", expanded):
        raise UsageError(f"seatrial:mirror.files: the environment variable {unset[1]} is not set")
    return Path(expanded).expanduser()


def _from_mirror(file: catalog.File, folder: Path) -> bytes:
    try:
        lines = (folder / "SHA256SUMS").read_text(encoding="utf-8-sig", errors="replace").splitlines()
        data = (folder / file.name).read_bytes()
    except OSError as error:
        raise SeatrialError(f"the mirror folder lacks {error.filename}: {error.strerror}") from None
    # sha256sum marks a name with "*" in binary mode, and keeps the "./" that it was given.
    entries = (re.fullmatch(r"([0-9a-fA-F]{64}) [ *]?(?:\./)?(.+)", line.strip()) for line in lines)
    sums = {entry[2]: entry[1].lower() for entry in entries if entry}
    if file.name not in sums:
        raise SeatrialError(f"{folder / 'SHA256SUMS'} has no line for {file.name}")
    return _verified(data, sums[file.name], str(folder / file.name))


def _from_upstream(file: catalog.File) -> bytes:
    cached = cache_folder() / "files" / file.name
    if cached.exists() and file.sha256 in (None, hashlib.sha256(data := cached.read_bytes()).hexdigest()):
        return data
    data = _download(file.url)
    if file.sha256:
        _verified(data, file.sha256, file.url)
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=cached.parent, delete=False) as draft:
        draft.write(data)
    Path(draft.name).replace(cached)
    return data


def _download(url: str) -> bytes:
    with requests.Session() as session:
        session.mount(url, HTTPAdapter(max_retries=RETRIES))
        try:
            response = session.get(url, timeout=TIMEOUT_SECONDS)
        except requests.exceptions.ChunkedEncodingError:
            reason = "the download was cut short"
        except requests.RequestException as error:
            reason = f"no usable answer ({type(error).__name__})"
        else:
            if response.ok:
                return response.content
            reason = f"HTTP {response.status_code}"
    raise SeatrialError(f"cannot download {url}: {reason}. Without internet, set seatrial:mirror.files.")


def _verified(data: bytes, expected: str, source: str) -> bytes:
    if (found := hashlib.sha256(data).hexdigest()) != expected:
        raise SeatrialError(f"{source} has the checksum {found}, and should have {expected}")
    return data
