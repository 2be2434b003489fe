"""Reads CoreDNS's configuration, as far as it decides who answers for a name."""

import re
from collections.abc import Iterable, Iterator

from typing_extensions import TypedDict

from seatrial.checks.dns.server import NAMESPACE
from seatrial.checks.engine.rights import Right
from seatrial.checks.harness.run import Run
from seatrial.kube import CONFIG_MAPS, Forbidden

NAMES = ("coredns", "rke2-coredns-rke2-coredns")
TO_READ_COREFILE = Right(where=NAMESPACE, resources="configmaps", verbs="get", names=" ".join(NAMES))
# Nothing else reaches a snapshot: other lines may hold a site's records, or a key.
KEPT_PLUGINS = ("errors", "forward", "hosts", "import", "kubernetes", "rewrite", "template")
KEPT_OPTIONS = ("consolidate", "fallthrough", "labels", "match", "name", "namespace_labels", "namespaces")


class Plugin(TypedDict):
    plugin: str
    arguments: list[str]
    options: dict[str, list[str]]


class ServerBlock(TypedDict):
    zones: list[str]
    ports: list[int]
    plugins: list[Plugin]


class Corefile(TypedDict):
    name: str  # of its ConfigMap
    blocks: list[ServerBlock]


def read(run: Run) -> Corefile | None:
    """None if we may not look, or if the server is not CoreDNS or is managed elsewhere. Call through `run.shared`."""
    for name in NAMES:
        try:
            found = run.kube.find(CONFIG_MAPS, name, NAMESPACE) or {}
        except Forbidden:
            return None
        if text := found.get("data", {}).get("Corefile"):
            return {"name": name, "blocks": parse(text)}
    return None


def parse(text: str) -> list[ServerBlock]:
    blocks: list[ServerBlock] = []
    plugin: Plugin = {"plugin": "", "arguments": [], "options": {}}
    for depth, (first, *rest) in _statements(text):
        if depth == 0 and first != "import":
            keys = [
                key.rpartition("://")[2].partition(":") for key in " ".join([first, *rest]).replace(",", " ").split()
            ]
            ports = [int(port) if port.isdecimal() else 53 for _, _, port in keys]
            blocks.append({"zones": [absolute(zone) for zone, _, _ in keys], "ports": ports, "plugins": []})
        elif depth == 1 and blocks:
            plugin = {"plugin": first, "arguments": rest, "options": {}}
            if first in KEPT_PLUGINS:
                blocks[-1]["plugins"].append(plugin)
        elif depth == 2 and first in KEPT_OPTIONS:
            plugin["options"].setdefault(first, []).extend(rest)
    return blocks


def _statements(text: str) -> Iterator[tuple[int, list[str]]]:
    """The words of each, and within how many braces it stands. A line break or a brace ends one."""
    depth = 0
    words: list[str] = []
    for word in re.findall(r'"[^"]*"|#.*|\n|\S+', f"{text}\n"):
        if word in ("\n", "{", "}"):
            if words:
                yield depth, words
            depth, words = depth + (word == "{") - (word == "}"), []
        elif not word.startswith("#"):
            words.append(word.strip('"'))


def absolute(name: str) -> str:
    return f"{name.lower().rstrip('.')}."


def covers(zones: Iterable[str], name: str) -> bool:
    return any(zone == "." or f".{absolute(name)}".endswith(f".{absolute(zone)}") for zone in zones)


def plugins_in(block: ServerBlock, name: str) -> list[Plugin]:
    return [each for each in block["plugins"] if each["plugin"] == name]


def block_for(blocks: list[ServerBlock], name: str) -> ServerBlock | None:
    """The one with the longest zone that holds the name gets the query, and no other does."""
    holding = {zone: block for block in blocks for zone in block["zones"] if covers([zone], name)}
    return holding[max(holding, key=len)] if holding else None


def line_of(plugin: Plugin) -> str:
    return " ".join([plugin["plugin"], *plugin["arguments"]])
