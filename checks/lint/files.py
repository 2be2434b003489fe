"""From what the user named to documents: files, folders and stdin, in any usual encoding."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from seatrial import jobs
from seatrial.checks.lint.parsing import Node, Unreadable, parse
from seatrial.errors import UsageError

STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".json")
MOST_BYTES = 16 << 20
KINDS = "|".join({kind.kind for kind in jobs.KINDS})
OURS = re.compile(rf"\b({KINDS})\b|\bkind\W{{1,5}}(?i:{KINDS})s?\b|trainingService")


@dataclass(frozen=True)
class Document:
    file: str
    node: Node

    @property
    def body(self) -> jobs.Object:
        found: jobs.Object = self.node.value
        return found


@dataclass
class Input:
    files: int = 0
    documents: list[Document] = field(default_factory=list)  # the mappings, with every List opened
    unreadable: list[tuple[str, Unreadable]] = field(default_factory=list)


def read(paths: Iterable[str | Path]) -> Input:
    found = Input()
    for name, is_named in _names(paths).items():
        text = ""
        try:
            text = _decoded(_content(name))
            if is_named or OURS.search(text):  # a folder holds much else, such as templates and data
                shown = "<stdin>" if name == STDIN else name
                found.documents += [Document(shown, each) for node in parse(text) for each in _mappings(node)]
        except Unreadable as error:
            if is_named or text:
                found.unreadable.append(("<stdin>" if name == STDIN else name, error))
        found.files += 1
    return found


def _names(paths: Iterable[str | Path]) -> dict[str, bool]:
    """Each with whether it was named itself."""

    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    names: dict[str, bool] = {}
    for path in map(str, paths):
        if path == STDIN or not Path(path).is_dir():
            names[path] = True
            continue
        for folder, folders, files in os.walk(path, onerror=refuse):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
            for file in (Path(folder, name) for name in sorted(files)):
                if file.suffix.lower() in SUFFIXES and file.is_file():
                    names.setdefault(str(file), False)
    return names


def _content(name: str) -> bytes:
    try:
        if name == STDIN:
            data = sys.stdin.buffer.read(MOST_BYTES + 1)
        else:
            with Path(name).open("rb") as stream:  # it may be a pipe, which tells no size
                data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise Unreadable(1, f"The file holds more than {MOST_BYTES >> 20} MiB.", "Split it.")
    return data


def _decoded(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # by its mark, or by where its zeros are
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Unreadable(line, "This is not UTF-8 or UTF-16 text.", "Save the file as UTF-8.") from None
    return re.sub(r"(?m)^\ufeff", "", re.sub(r"\r\n?", "\n", text))  # files that were joined keep their marks


def _mappings(node: Node) -> Iterator[Node]:
    is_list = isinstance(node.value, dict) and str(node.value.get("kind")).endswith("List") and "items" in node.value
    items = node.children["items"][1] if is_list else node
    if isinstance(items.value, list):
        for _, item in items.children.values():
            yield from _mappings(item)
    elif isinstance(node.value, dict):
        yield node
