"""From what the user named to documents: files, folders and stdin, in any usual encoding."""

import json
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from seatrial import workloads
from seatrial.checks.files import folders, kinds
from seatrial.checks.files.parsing import Node, Unreadable, parse
from seatrial.errors import UsageError
from seatrial.workloads.records import mapping_at

STDIN = "-"
MOST_BYTES = 16 << 20
MOST_JOB_VALUES = 20_000  # a large job has a few thousand
# Without one of these, a file in a folder is not worth parsing.
OF_INTEREST = ("apiVersion", "kind", "trainingService", "ReplicaSpecs")


@dataclass(frozen=True)
class Document:
    file: str
    node: Node
    is_named: bool  # the user named its file, and not only a folder above it

    @property
    def body(self) -> workloads.Object:
        found: workloads.Object = self.node.value
        return found

    @property
    def is_job(self) -> bool:
        return bool(kinds.meant(self.body, is_named=self.is_named))

    @property
    def place(self) -> str:
        return f"{self.file}:{self.node.line}"


class UnreadableFile(NamedTuple):
    name: str
    error: Unreadable


@dataclass
class Input:
    files: int = 0
    documents: list[Document] = field(default_factory=list)  # every mapping, and the items of every List
    unreadable: list[UnreadableFile] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)  # a folder's scripts that have a job in their text


def read(paths: Iterable[str | Path], *, only_jobs: bool = False) -> Input:
    """With `only_jobs`, a file that is named is read as one in a folder is."""
    found = Input()
    names: dict[str, bool] = {}  # each with whether it was named itself
    for path in map(str, paths):
        if path == STDIN or not Path(path).is_dir():
            names[path] = path == STDIN or not only_jobs
            continue
        for each in folders.candidates(path):
            if isinstance(each, OSError):
                found.unreadable.append(UnreadableFile(str(each.filename), _not_opened(each)))
            elif folders.is_manifest(each):
                names.setdefault(str(each), False)
            else:
                found.scripts.append(str(each))
    for name, is_named in names.items():
        if is_named:
            _add_named(found, name)
        else:
            _add_from_folder(found, name)
    found.files = len(names)
    return found


def _add_named(found: Input, name: str) -> None:
    shown = "<stdin>" if name == STDIN else name
    try:
        found.documents += _documents(shown, _decoded(_content(name)), is_named=True)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except Unreadable as error:
        found.unreadable.append(UnreadableFile(shown, error))


def _add_from_folder(found: Input, name: str) -> None:
    """A folder holds much else, such as templates and data. A file is passed over only if it is seen to hold no job."""
    try:
        if not stat.S_ISREG(Path(name).stat().st_mode):  # to open a pipe could wait for ever
            found.unreadable.append(
                UnreadableFile(name, Unreadable(1, "This is no regular file.", "Name it, to have it read."))
            )
            return
        text = _decoded(_content(name))
        if any(word in text for word in OF_INTEREST):
            found.documents += _documents(name, text, is_named=False)
    except OSError as error:
        found.unreadable.append(UnreadableFile(name, _not_opened(error)))
    except Unreadable as error:
        if folders.may_hold_a_job(name):
            found.unreadable.append(UnreadableFile(name, error))


def _not_opened(error: OSError) -> Unreadable:
    return Unreadable(1, f"This cannot be opened: {error.strerror}.", "Fix its permissions or its link, or remove it.")


def _documents(name: str, text: str, *, is_named: bool) -> list[Document]:
    nodes = [each for node in parse(text) for outer in _mappings(node) for each in _with_wrapped(outer)]
    # In a named file, a server or a bare pod is linted only for want of another job.
    has_job = is_named and any(kinds.meant(node.value, is_named=not _rarely_trains(node)) for node in nodes)
    documents = [Document(name, node, is_named=is_named and not (has_job and _rarely_trains(node))) for node in nodes]
    for document in documents:
        if document.node.size > MOST_JOB_VALUES and document.is_job:
            summary = f"This job holds more than {MOST_JOB_VALUES} values."
            raise Unreadable(document.node.line, summary, "Move its data out.")
    return documents


def _rarely_trains(node: Node) -> bool:
    kind = workloads.kind_of(node.value)
    return kind is not None and kind.rarely_trains


def _with_wrapped(outer: Node) -> list[Node]:
    """What a wrapper holds is read as if it stood beside the wrapper, in the same namespace."""
    kind, nodes = workloads.kind_of(outer.value), [outer]
    for path, body in kind.wrapped_jobs(outer.value) if kind else []:
        node = outer
        for step in path:
            _, node = node.children[step]
        if (namespace := mapping_at(outer.value, "metadata").get("namespace")) and mapping_at(body, "metadata"):
            node = replace(node, value=body | {"metadata": {"namespace": namespace} | body["metadata"]})
        nodes.append(node)
    return nodes


def _content(name: str) -> bytes:
    if name == STDIN:
        data = sys.stdin.buffer.read(MOST_BYTES + 1)
    else:
        with Path(name).open("rb") as stream:  # it may be a pipe, which tells no size
            data = stream.read(MOST_BYTES + 1)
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
