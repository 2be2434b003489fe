"""Which overrides cannot be right for which part. Their form is checked by `PartSettings`."""

from collections.abc import Iterator, Mapping

from pydantic import ValidationError
from pydantic_core import InitErrorDetails

from seatrial import products
from seatrial.settings.base import OVERRIDES, PartSettings, Provided

# The replicas of these elect a leader, or keep no state. Any other part has one, or one on each node.
REPLICATED = {
    *(f"operators.{name}" for name in ("trainingOperator", "trainer", "jobset", "mpi", "kuberay")),
    "queues",
    "guard",
}
ON_EVERY_NODE = ("network", "gpu")
WITHOUT_ARGUMENTS = ("guard", "operators.adaptdl")
ELECTION_FLAGS = ("leader-elect", "enable-leader-election")
FALSE = ("0", "f", "false")  # as Go reads a flag
# Flags that would cut a program off from the objects that the stack makes for it.
FIXED_FLAGS = {
    "config": "the stack writes the configuration file, and mounts no other",
    **dict.fromkeys(
        ("health-probe-bind-address", "monitoring-port", "webhook-server-port"), "the stack relies on the usual port"
    ),
    **dict.fromkeys(("namespace", "watch-namespace"), "the stack's operators must watch every team's namespace"),
    "lock-namespace": "the operator may hold a lease only in its own namespace",
}
Problem = tuple[tuple[str | int, ...], str]  # a path within the part, and what is wrong there


def require_possible(parts: Mapping[str, PartSettings]) -> None:
    """For a validator of the whole stack. `parts` are by their paths."""
    errors: list[InitErrorDetails] = [
        {"type": "value_error", "loc": (*path.split("."), *steps), "input": None, "ctx": {"error": ValueError(why)}}
        for path, part in parts.items()
        for steps, why in _problems(path, part)
    ]
    if errors:
        raise ValidationError.from_exception_data("Settings", errors)


def _problems(path: str, part: PartSettings) -> Iterator[Problem]:
    if why := _why_none(path, part):
        yield from (((name,), why) for name in OVERRIDES if getattr(part, name))
        return
    has_several = (part.replicas or 1) > 1
    if part.replicas and path in ON_EVERY_NODE:
        yield ("replicas",), "cannot be set: this part is a DaemonSet, with one pod on each of its nodes"
    elif has_several and path == "registry":
        yield ("replicas",), "must be 1: the registry's volume takes one pod at a time"
    elif has_several and path not in REPLICATED:
        yield ("replicas",), "must be 1: this part elects no leader, so each replica would do the same work"
    if part.args and path in WITHOUT_ARGUMENTS:
        yield ("args",), "cannot be set: this part's program reads no arguments"
        return
    for index, argument in enumerate(part.args):
        flag, _, value = argument.lstrip("-").partition("=")
        if not argument.startswith("-"):
            before = part.args[index - 1] if index else ""
            if not before.startswith("-") or "=" in before:  # Go would ignore it, and every flag after it
                yield ("args", index), "is neither a flag such as --name=value, nor the value of the flag before it"
        elif " " in flag:
            yield ("args", index), "holds a space: write --name=value, or make two items of it"
        elif flag in FIXED_FLAGS:
            yield ("args", index), f"cannot set --{flag}: {FIXED_FLAGS[flag]}"
        elif flag == "feature-gates" and path == "queues":
            yield ("args", index), "cannot set --feature-gates: Kueue would exit, since its configuration has gates too"
        elif flag in ELECTION_FLAGS and value.lower() in FALSE and has_several:
            yield ("args", index), "turns leader election off, which more than one replica needs"


def _why_none(path: str, part: PartSettings) -> str | None:
    """Why a part takes no override at all."""
    if part.mode == "existing":
        return "would have no effect: a part that is `existing` is never written to"
    if isinstance(part, Provided) and products.PROVIDERS[path][part.provider].charts:
        return (
            f"cannot be set: {part.provider} comes as a Helm chart, so set this in {path}.values, as the chart has it"
        )
    return None
