"""Runs the steps that are not cached yet, side by side, and says how far it is."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from seatrial.lab.build.steps import Step, Work

REPORT_SECONDS = 30


def missing(targets: Iterable[Step]) -> list[Step]:
    """What must be built for the targets, each step after those that it uses."""
    found: dict[str, Step] = {}

    def visit(step: Step) -> None:
        if step.key not in found and not step.done:
            for earlier in (*step.needs, *step.tools):
                visit(earlier)
            found[step.key] = step

    for target in targets:
        visit(target)
    return list(found.values())


def build(targets: Iterable[Step], say: Callable[[str], None]) -> None:
    waiting = missing(targets)
    if not waiting:
        return
    total = len(waiting)
    running: dict[Future[None], tuple[Step, Work, float]] = {}

    def estimate() -> str:
        spent = [(step, time.monotonic() - since) for step, _, since in running.values()]
        left = [(step, max(step.seconds - seconds, 5)) for step, seconds in spent]
        left += [(step, step.seconds) for step in waiting]
        in_turn = sum(seconds for step, seconds in left if step.uses_every_core)
        return _roughly(max([in_turn, *(seconds for _, seconds in left)]))

    say(f"Building {total} parts of the lab, once: about {estimate()} on two cores. Stop any time; it resumes.")
    with ThreadPoolExecutor(total) as pool:
        try:
            while waiting or running:
                for step in list(waiting):
                    if _can_start(step, [other for other, _, _ in running.values()]):
                        waiting.remove(step)
                        work = Work(step)
                        running[pool.submit(work.perform)] = step, work, time.monotonic()
                finished, _ = wait(running, REPORT_SECONDS, FIRST_COMPLETED)
                for future in finished:
                    step, _, since = running.pop(future)
                    future.result()
                    count = total - len(waiting) - len(running)
                    say(f"  [{count}/{total}] {step.name} ({time.monotonic() - since:.0f} s)")
                if not finished:
                    names = ", ".join(step.name for step, _, _ in running.values())
                    say(f"  building {names}; about {estimate()} left")
        finally:
            for _, work, _ in running.values():
                work.stop()


def _can_start(step: Step, running: list[Step]) -> bool:
    if step.uses_every_core and any(other.uses_every_core for other in running):
        return False
    return all(earlier.done for earlier in (*step.needs, *step.tools))


def _roughly(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
