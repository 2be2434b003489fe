"""What a preview or an update does to each part, in a line for each, from the events of Pulumi's engine."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from seatrial.checks.report.wording import at_most
from seatrial.names import PART_LABEL

if TYPE_CHECKING:
    from pulumi.automation import DiagnosticEvent, EngineEvent, StepEventMetadata

# Pulumi's operations, as planned and as done. "keep" is its delete of an object that stays in the cluster.
WORDS = {
    "create": ("to create", "created"),
    "import": ("to take back", "taken back"),
    "update": ("to update", "updated"),
    "replace": ("to replace", "replaced"),
    "delete": ("to delete", "deleted"),
    "keep": ("to leave in the cluster", "left in the cluster"),
}
MOST_NAMED = 6
QUIET_SECONDS = 30
COLOURS = re.compile(r"<\{%.*?%\}>|\x1b\[[0-9;]*m")


class Summary:
    """Pulumi's threads write to it."""

    def __init__(self, say: Callable[[str], None], said: set[str]) -> None:
        """`said` holds the messages that have been shown, since an update repeats those of its preview."""
        self._say, self._said = say, said
        self.output: list[str] = []  # Pulumi's own
        self._parts: dict[str, list[tuple[str, str]]] = {}  # each change is an operation and its object
        self._under_way: dict[str, str] = {}
        self._fields: dict[str, list[str]] = {}  # by object

    def note(self, event: "EngineEvent") -> None:
        if event.resource_pre_event:
            self._begin(event.resource_pre_event.metadata)
        elif ended := event.res_outputs_event or event.res_op_failed_event:
            self._under_way.pop(ended.metadata.urn, None)
        elif event.diagnostic_event:
            self._pass_on(event.diagnostic_event)

    def _begin(self, step: "StepEventMetadata") -> None:
        state, operation = step.new or step.old, step.op.value
        if not state or not step.type.startswith("kubernetes:") or operation in ("refresh", "read"):
            return
        changes = self._parts.setdefault(_part_of(state.inputs or {}, state.parent), [])
        title = f"{step.type.rpartition(':')[2]} {step.urn.rpartition('::')[2]}"
        if operation == "delete" and state.retain_on_delete:
            operation = "keep"
        if operation in WORDS:
            changes.append((operation, title))
            if step.detailed_diff:
                self._fields[title] = sorted(step.detailed_diff)
        if operation not in ("same", "replace"):  # a replacement has steps of its own
            self._under_way[step.urn] = title

    def _pass_on(self, diagnostic: "DiagnosticEvent") -> None:
        """Warnings, and what our program says. The provider's remarks on single objects are left out."""
        is_ours = diagnostic.severity == "info" and "$kubernetes:" not in (diagnostic.urn or "")
        if diagnostic.ephemeral or not (is_ours or diagnostic.severity == "warning"):
            return
        message = COLOURS.sub("", diagnostic.message).strip()
        if message and message not in self._said:
            self._said.add(message)
            self._say(message if is_ours else f"warning: {message}")

    def lines(self, *, is_done: bool) -> list[str]:
        if not self._parts:  # no event has reached us, and that must not read as "no changes"
            return self.output
        changed = {part: changes for part, changes in sorted(self._parts.items()) if changes}
        if not changed:
            return ["No part has changed." if is_done else "No part would change."]
        lines, width = ["Changed:" if is_done else "Planned:"], max(map(len, changed))
        for part, changes in changed.items():
            counts = Counter(operation for operation, _ in changes)
            amounts = [f"{counts[each]} {words[is_done]}" for each, words in WORDS.items() if counts[each]]
            lines.append(f"  {part:{width}}  {', '.join(amounts)}")
            if not is_done:
                lines += [f"    {line}" for line in _named(changes)]
        if same := sorted(self._parts.keys() - changed.keys()):
            lines.append(f"Unchanged: {', '.join(same)}")
        return lines

    def changed_fields(self) -> list[str]:
        """Only their paths, since a value may be a secret."""
        return [f"  {title}: {', '.join(paths)}" for title, paths in sorted(self._fields.items())]

    @contextmanager
    def following(self, doing: str = "waiting for") -> Iterator[None]:
        """Says what takes long. If Pulumi fails or is interrupted, shows all that it has printed."""
        ended = threading.Event()
        threading.Thread(target=self._report_waits, args=(ended, doing), daemon=True).start()
        try:
            yield
        except BaseException:
            for line in list(self.output):
                if not line.startswith("@ "):  # its dots, which only show that time passes
                    self._say(line)
            raise
        finally:
            ended.set()

    def _report_waits(self, ended: threading.Event, doing: str) -> None:
        began = time.monotonic()
        while not ended.wait(QUIET_SECONDS):
            if waiting := list(self._under_way.copy().values()):
                self._say(f"After {time.monotonic() - began:.0f} s, {doing} {', '.join(at_most(waiting, 3))}")


def _part_of(inputs: Any, parent: str) -> str:
    """Its path in the stack. A Helm release has no labels, and its component is named after its part."""
    component = parent.rpartition("::")[2]
    try:
        part = str(inputs["metadata"]["labels"][PART_LABEL])
    except (KeyError, TypeError):
        return component
    return f"teams.{component}" if ":Team::" in parent else part


def _named(changes: list[tuple[str, str]]) -> list[str]:
    """Whoever is asked to agree sees every object that would be lost, and the first few that would be updated."""
    lost = [f"{operation} {title}" for operation, title in changes if operation in ("replace", "delete")]
    updated = [f"update {title}" for operation, title in changes if operation == "update"]
    return [*sorted(lost), *at_most(sorted(updated), MOST_NAMED)]
