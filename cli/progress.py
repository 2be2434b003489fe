"""What the checks are doing, on stderr."""

import sys
import time
from typing import TYPE_CHECKING, Self

from seatrial.cli import terminal

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

UNFINISHED = ("waiting", "running")


class Progress:
    """On a terminal a live display that leaves nothing behind, and elsewhere plain lines. Any thread may call it."""

    def __init__(self) -> None:
        self._states: dict[str, tuple[str, float]] = {}  # each with when it began
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            self._console = Console(stderr=True, highlight=False)
            if self._console.is_interactive:  # not with TERM=dumb
                self._live = Live(
                    console=self._console,
                    get_renderable=self._display,
                    refresh_per_second=8,
                    transient=True,
                    redirect_stdout=False,
                )
                self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, message: str) -> None:
        if self._live:
            self._console.print(terminal.printable(message), markup=False, emoji=False, soft_wrap=True)
        else:
            terminal.say(message)

    def status(self, check_id: str, state: str) -> None:
        self._states[check_id] = state, time.monotonic()
        if not self._live and state not in UNFINISHED:
            terminal.say(f"  {check_id}: {state}")

    def _display(self) -> "RenderableType":
        from rich.console import Group
        from rich.spinner import Spinner
        from rich.text import Text

        from seatrial.cli.reports.outline import MARKS
        from seatrial.cli.reports.text import STYLES

        def row(check: str) -> "RenderableType":
            state, since = states[check]
            if state == "running":
                seconds = time.monotonic() - since
                spinner = Spinner("dots", Text.assemble(check, (f"  {seconds:.0f} s", "dim")), style="cyan")
                spinner.start_time = 0  # or each new one would show its first frame
                return spinner.render(seconds)
            if state == "waiting":
                return Text(f"  {check}", "dim")
            return Text.assemble((MARKS[state], STYLES[state]), f" {check}")

        states = self._states.copy()  # in one step, while other threads write
        done = sum(state not in UNFINISHED for state, _ in states.values())
        # What scrolls off the screen cannot be erased, so a short one shows the running checks first.
        room = max(self._console.height - 3, 0)
        shown = sorted(states, key=lambda check: states[check][0] != "running")[:room]
        total = [Text(f"{done} of {len(states)} checks done", "dim")] if states else []
        return Group(*(row(check) for check in states if check in shown), *total)
