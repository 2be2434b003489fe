"""The gate through which all output passes: each snapshot, report, error and line of progress.

Whoever reads a job calls `learn`, and from then on its values are masked in all that this process puts out.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from seatrial.checks.redaction.allowed_fields import allowed, is_allowed_annotation, is_allowed_label
from seatrial.checks.redaction.job_values import COMMANDS, VARIABLES, values_in, values_in_code
from seatrial.checks.redaction.known_values import KnownValues
from seatrial.checks.redaction.secret_labels import labels_in, masked_by_label
from seatrial.checks.redaction.secret_patterns import (
    MASK,
    SECRET_FIELD,
    SECRET_VARIABLE,
    masked_by_name,
    masked_by_shape,
)
from seatrial.checks.report.results import Report
from seatrial.errors import SeatrialError

P = ParamSpec("P")
T = TypeVar("T")
MOST_PASSES = 4
SCALARS = frozenset({type(None), bool, int, float})
# The text under these keys names an object or a state, or is an amount or a label by which pods are placed.
NAME_KEYS = frozenset(
    {"name", "generateName", "namespace", "namespaces", "node", "nodeName", "pod", "job", "about", "image", "context"}
    | {"claim", "claimName", "secretName", "serviceAccountName", "scheduler", "schedulerName", "queue", "memory"}
    | {"kubeconfigs", "uid", "apiVersion", "kind", "role", "reason", "phase", "outcome"}
)
PLACEMENT_KEYS = frozenset(
    {"selector", "nodeSelector", "affinity", "topologySpreadConstraints", "tolerations", "taints"}
    | {"resources", "hard", "used", "flags"}
)
NAME = re.compile(r"[\w./-]+(@[\w.-]+)?|[\w.:/-]+(@sha256:\w+)?")  # a context may be USER@CLUSTER
TIME = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.]{8,18}Z)?")
RANK = re.compile(r"([a-z0-9-]{1,63}?)-[a-z]+(-\d+)+(\.[a-z0-9.-]+)?")
# What we wrote for the user to run or paste. A name such as --token is followed there by no secret.
INSTRUCTIONS = ("fix", "fix_command", "snippet", "next_step")
OUR_TERMS = ("id", "check", "status", "state", "severity", "confidence", "owner", "verdict", "command", "simulated")

_of_process = KnownValues()
_scoped: ContextVar[KnownValues | None] = ContextVar("known", default=None)


def _known() -> KnownValues:
    return _scoped.get() or _of_process


@contextmanager
def own_gate() -> Iterator[None]:
    """What is learnt in the block, and in the threads that it starts, is masked only there and forgotten at its end."""
    token = _scoped.set(KnownValues())
    try:
        yield
    finally:
        _scoped.reset(token)


def learn(document: Any) -> None:
    """From a job, a pod or any other document, well formed or not."""
    learn_names(document)
    _known().add(value for value in values_in(document) if not _names_a_rank(value))
    _known().labels.update(labels_in(document))


def learn_code(source: str) -> None:
    """From a program, whose lines a traceback shows."""
    _known().add(values_in_code(source))


def learn_secrets(values: Iterable[str]) -> None:
    _known().add(values)


def learn_names(document: Any) -> set[str]:
    """These stay readable. Gives the words of its selectors, among which are the labels that they ask for."""
    names: set[str] = set()
    selected: set[str] = set()
    _survey(document, names, selected)
    _known().add_names({name for name in (names | selected) - _known().names if NAME.fullmatch(name)})
    return selected


def forget() -> None:
    global _of_process
    _of_process = KnownValues()


def masked(text: str) -> str:
    """Call it before a text is cut short. It repeats, since a mask may join what stood around it into a new match."""
    if text not in _known().names:  # records refer to each other by name, and commands name their kubeconfig
        text = _known().masked(text)
    if _known().labels:
        text = masked_by_label(text, _known().labels, _known().names)
    for _ in range(MOST_PASSES):
        before, text = text, masked_by_name(masked_by_shape(text), _known().names)
        if text == before:
            return text
    return MASK


def redacted(value: Any) -> Any:
    """A copy as JSON would hold it, with only the allowed fields of Kubernetes objects, and its secrets masked."""
    selected = learn_names(value)

    @lru_cache(maxsize=1 << 15)  # a big cluster repeats each node's name many times
    def text(node: str) -> str:
        return node if TIME.fullmatch(node) else masked(node)

    def copy(node: Any) -> Any:
        if type(node) in SCALARS:
            return node
        if isinstance(node, str):
            return text(node)
        if isinstance(node, dict):
            return mapping(allowed(node) if "metadata" in node else node)
        if isinstance(node, list | tuple):
            return [copy(each) for each in node]
        if is_dataclass(node):
            return mapping(vars(node))
        return copy(sorted(node) if isinstance(node, set | frozenset) else str(node))

    def mapping(node: dict[Any, Any]) -> dict[str, Any]:
        kept = {}
        for key, each in node.items():
            if _is_ordinary(key):
                kept[key] = copy(each)
            else:  # a key of one word is ours or a name, and a rule would miss it if it were masked
                kept[text(key) if " " in str(key) else str(key)] = field(node, str(key), each)
        return kept

    def field(parent: dict[str, Any], key: str, node: Any) -> Any:
        if key == "labels" and isinstance(node, dict):
            return {key: copy(each) for key, each in node.items() if is_allowed_label(key) or key in selected}
        if key == "annotations" and isinstance(node, dict):
            return {key: copy(each) for key, each in node.items() if is_allowed_annotation(key)}
        if node and isinstance(node, str) and key in INSTRUCTIONS:
            return _masked_code(node)
        return MASK if node and isinstance(node, str) and _is_secret(parent, key) else copy(node)

    return copy(value)


def masked_report(report: T) -> T:
    """Field by field, so that no format is broken by a mask."""
    return _masked_record(report, lru_cache(maxsize=1 << 15)(masked))


def gated(command: Callable[P, Report]) -> Callable[P, Report]:
    """For a function of the public API: masks its report, or its error."""

    @wraps(command)
    def call(*arguments: P.args, **options: P.kwargs) -> Report:
        try:
            return masked_report(command(*arguments, **options))
        except SeatrialError as error:
            error.args = (masked(str(error)),)
            raise

    return call


def _names_a_rank(value: str) -> bool:
    """It is the name of a known job's pod, which we may not have read yet."""
    found = RANK.fullmatch(value)
    return bool(found and found[1] in _known().names)


def _masked_record(record: T, text: Callable[[str], str]) -> T:
    node: Any = record
    if isinstance(node, str):
        node = text(node)
    elif isinstance(node, tuple | list):
        node = type(node)(_masked_record(each, text) for each in node)
    elif is_dataclass(node) and not isinstance(node, type):
        changes = {
            each.name: _masked_record(getattr(node, each.name), _masked_code if each.name in INSTRUCTIONS else text)
            for each in fields(node)
            if each.name not in OUR_TERMS
        }
        node = replace(node, **changes)
    result: T = node
    return result


def _masked_code(text: str) -> str:
    """Its terms are ours, even if a job has one as a value: what it quotes has passed the gate or an allow-list."""
    return masked_by_shape(_known().masked(text, words=False))


@lru_cache(maxsize=4096)
def _is_ordinary(key: object) -> bool:
    is_word = isinstance(key, str) and " " not in key and not SECRET_FIELD.fullmatch(key)
    return is_word and key not in ("labels", "annotations", "value", *INSTRUCTIONS)


def _is_secret(parent: dict[str, Any], key: str) -> bool:
    if key != "value":
        return bool(SECRET_FIELD.fullmatch(key)) and key not in _known().names
    name = parent.get("name")
    return isinstance(name, str) and bool(SECRET_VARIABLE.search(name))


def _survey(node: Any, names: set[str], selected: set[str]) -> None:
    if isinstance(node, dict):
        for key, each in node.items():
            if isinstance(each, str):
                if key in NAME_KEYS:
                    names.add(each)
            elif not each or isinstance(each, int | float):
                continue
            elif key in PLACEMENT_KEYS:
                _collect(each, selected)
            elif key == "labels" and isinstance(each, dict):
                names.update(str(value) for label, value in each.items() if is_allowed_label(label))
            elif key not in VARIABLES and key not in COMMANDS:
                if key in NAME_KEYS and isinstance(each, list):
                    names.update(name for name in each if isinstance(name, str))
                _survey(each, names, selected)
    elif isinstance(node, list | tuple):
        for each in node:
            if not isinstance(each, str):
                _survey(each, names, selected)
    elif is_dataclass(node):
        _survey(vars(node), names, selected)


def _collect(node: Any, words: set[str]) -> None:
    if isinstance(node, str):
        words.add(node)
    elif isinstance(node, dict | list | tuple):
        for each in node.items() if isinstance(node, dict) else node:
            _collect(each, words)
